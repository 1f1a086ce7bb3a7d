site_name: fmab-gym
site_dir: build/site
strict: true
use_directory_urls: false  # so that it opens from the disk
hooks: [docs/hooks.py]
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
extra_css: [docs/site.css]
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
not_in_nav: /source/
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_source: false
            show_bases: false
            merge_init_into_class: true
            separate_signature: true
            show_signature_annotations: true
            show_labels: false
            members_order: source
            filters: ["!^_"]
            docstring_options:
              warn_missing_types: false
              warn_unknown_params: true
              returns_multiple_items: false
nav:
  - Home: README.md
  - Tutorial: docs/tutorial.md
  - Results:
      - docs/leaderboard.md
      - docs/reproduction.md
  - Problems:
      - docs/environment.md
      - docs/faults.md
      - docs/your-data.md
  - Policies:
      - docs/writing-policies.md
      - docs/compiling.md
      - docs/variants.md
      - docs/learned-policies.md
      - docs/zoo.md
      - docs/frugal.md
  - Experiments:
      - docs/evaluation.md
      - docs/papers.md
      - docs/results.md
      - docs/cluster.md
      - docs/performance.md
  - API reference:
      - api/fmab_gym.md
      - api/policies.md
      - api/policies.zoo.md
      - api/policies.toolkit.md
      - api/policies.kernels.md
      - api/evaluation.md
  - Project:
      - CHANGELOG.md
      - docs/architecture.md
      - docs/development.md
