"""What a heading or a label says about its row or column.

A label is split into words, which are looked up in the lists below. Letter case, digits and
punctuation do not count.

    Function           True for                     False for
    names_agents       "Site", "farm_id"            "site mean"
    names_arms         "Varieties", "drug/ward"     "ward/drug"
    names_labels       "name", "Site", "drug"       "yield"
    names_amount       "n1", "No. of plots"         "yield"
    names_deviation    "control sd", "LSD (0.05)"   "standard care"
    hints_at_summary   "Total:", "All Saints"       "Totnes"
    names_summary      "Total:", "Grand mean"       "All Saints"
    names_statistic    "Mean", "SE", "p-value"      "control sd"

A name alone never leaves a line out as a summary: `summaries` also checks its numbers.
"""

import re

from fmab_gym.data.cells import header_key


def _word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_AGENT_WORDS = _word_set(
    "agent client site location loc hospital farm shop store clinic centre center region "
    "country market environment env school node"
)
_ARM_WORDS = _word_set(
    "arm variety variant variation treatment trt option genotype gen cultivar hybrid entry drug "
    "dose product action strategy version design headline condition"
)
_INDEX_WORDS = _word_set("name label id index row unnamed")
_AMOUNT_WORDS = _word_set(
    "n count number size sample obs observation visitor visit user impression view session trial "
    "patient participant subject plot rep replicate population year id rank"
)
_SUMMARY_WORDS = _word_set(
    "total totals subtotal sum mean means average averages avg overall all pooled median "
    "gesamt insgesamt summe mittel mittelwert durchschnitt moyenne somme promedio suma totale "
    "totaal gemiddelde razem toplam итого всего среднее 合计 总计 合計 平均 平均值 합계 평균"
)
# These may stand beside a summary's word, as in "grand mean of the sites".
_QUALIFIERS = _word_set("grand sub trial weighted general of the at p") | _AGENT_WORDS | _ARM_WORDS
_WORDS_OF_A_SUMMARY_NAME = _SUMMARY_WORDS | _QUALIFIERS
_DEVIATION_WORDS = _word_set("se sed sem sd std stdev stddev stderr deviation variance cv lsd hsd")
_STATISTIC_WORDS = _DEVIATION_WORDS | _word_set("standard min max minimum maximum range p f n rank")
# These may follow a heading's subject, as in "site id".
_IDENTIFIER_WORDS = _word_set("id name no")

# A word is a run of letters in any script: the word characters other than digits and "_".
_WORD = re.compile(r"[^\W\d_]+")
# This matches the empty string between a small letter and a capital.
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])")
# A slash or a backslash divides a corner such as "site/variety", which names the rows first.
_CORNER_DIVIDER = re.compile(r"[/\\]")


def names_agents(heading: str) -> bool:
    """Return whether a heading says that the labels below it are agents."""
    return _is_among(_subject(heading), _AGENT_WORDS)


def names_arms(heading: str) -> bool:
    """Return whether a heading says that the labels below it are arms."""
    return _is_among(_subject(heading), _ARM_WORDS)


def names_labels(heading: str) -> bool:
    """Return whether a heading says that its column holds labels of any kind."""
    is_index = _is_among(_subject(heading), _INDEX_WORDS)
    return is_index or names_agents(heading) or names_arms(heading)


def names_amount(label: str) -> bool:
    """Return whether a label has a word for a number of things, a year, an id or a rank."""
    return any(_is_among(word, _AMOUNT_WORDS) for word in _words(label))


def names_deviation(label: str) -> bool:
    """Return whether a label has a word for a measure of spread, or ends in "standard error"."""
    words = _words(label)
    return not _DEVIATION_WORDS.isdisjoint(words) or words[-2:] == ["standard", "error"]


def hints_at_summary(label: str) -> bool:
    """Return whether any word of a label is one for a total or a mean."""
    return not _SUMMARY_WORDS.isdisjoint(_words(label))


def names_summary(label: str) -> bool:
    """Return whether a label has a word for a total or a mean, and only qualifiers beside it."""
    if not hints_at_summary(label):
        return False
    return all(_is_among(word, _WORDS_OF_A_SUMMARY_NAME) for word in _words(label))


def names_statistic(label: str) -> bool:
    """Return whether a label names a summary, or starts with the name of a statistic.

    A label such as "SE" may as well be a place, so this sign counts only beside a summary.
    """
    if names_summary(label):
        return True
    words = _words(label)
    return bool(words) and words[0] in _STATISTIC_WORDS


def split_camel_case(label: str) -> str:
    """Return the label with a space between its words, so that "sdOld" becomes "sd Old"."""
    return _CAMEL_CASE_BOUNDARY.sub(" ", label)


def _words(label: str) -> list[str]:
    return _WORD.findall(header_key(label))


def _is_among(word: str, vocabulary: frozenset[str]) -> bool:
    """Return whether a word, or its singular, is in a vocabulary."""
    forms = {word, word.removesuffix("s")}
    if word.endswith("ies"):
        forms.add(word.removesuffix("ies") + "y")
    return not vocabulary.isdisjoint(forms)


def _subject(heading: str) -> str:
    """Return the one word that says what a heading's rows are, or "" if there is no such word.

    The subject of "Site", of "site_id" and of "site/variety" is "site".
    """
    about_rows = _CORNER_DIVIDER.split(heading)[0]
    words = _words(about_rows)
    if len(words) == 1 or (len(words) == 2 and words[1] in _IDENTIFIER_WORDS):
        return words[0]
    return ""
