"""The settings of the manual's site, which `make docs` builds with Sphinx.

The source folder is the repository's root, so that a link between pages is the same on the site
and in the repository.
"""

import inspect

from docutils.writers.html5_polyglot import HTMLTranslator
from sphinx.application import Sphinx
from sphinx.util.inspect import stringify_signature

import fmab_gym
from policies import Agent, Policy

project = "fmab-gym"
release = fmab_gym.__version__

extensions = [
    "myst_nb",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "sphinx_copybutton",
    "sphinx_external_toc",
]
include_patterns = ["*.md", "docs/**"]
exclude_patterns = ["**/.ipynb_checkpoints"]
external_toc_path = "docs/contents.yml"

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
smartquotes_action = "D"  # Quotes stay straight, since docstrings have strings outside backticks.
highlight_language = "none"

nb_execution_mode = "force"
nb_execution_in_temp = True
nb_execution_raise_on_error = True
nb_execution_timeout = 900
nb_merge_streams = True
nb_output_stderr = "remove"  # A warning would name the paths of the machine that built the site.

default_role = "literal"  # Docstrings mark code with single backticks, as Markdown does.
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # Many annotations are private aliases, which would only puzzle.
napoleon_attr_annotations = False
napoleon_use_ivar = True
napoleon_use_rtype = False
napoleon_custom_sections = ["Action", "Observation", "Reward", "Info"]
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"fmab-gym {release}"
html_static_path = ["static"]
html_css_files = ["site.css"]
html_js_files = ["tables.js"]
html_copy_source = False
html_show_copyright = False
html_math_renderer = "mathml"


def constructor_signature(
    app: Sphinx, kind: str, name: str, member: object, *rest: object
) -> tuple[str, None] | None:
    """Return a class's signature from `__init__`, since a policy's `__new__` takes anything."""
    if not (inspect.isclass(member) and issubclass(member, Agent | Policy)):
        return None
    if not inspect.isfunction(member.__init__):
        return "()", None
    _, *parameters = inspect.signature(member.__init__).parameters.values()
    return stringify_signature(inspect.Signature(parameters), show_annotation=False), None


def skip_tuple_field(
    app: Sphinx, kind: str, name: str, member: object, *rest: object
) -> bool | None:
    """Leave out a named tuple's fields, which its own docstring describes."""
    if (member.__doc__ or "").startswith("Alias for field number"):
        return True
    return None


def setup(app: Sphinx) -> None:
    """Register the two functions above, and a writer of formulas."""
    app.connect("autodoc-process-signature", constructor_signature)
    app.connect("autodoc-skip-member", skip_tuple_field)
    # MathML needs no script from the internet, so the site also works from the disk.
    app.add_html_math_renderer(
        "mathml",
        inline_renderers=(HTMLTranslator.visit_math, HTMLTranslator.depart_math),
        block_renderers=(HTMLTranslator.visit_math_block, HTMLTranslator.depart_math_block),
    )
