"""What a heading or a label says of its row or column."""

import re

from fmab_gym.data.cells import header_key

_AGENTS = (
    "agent client site location loc hospital farm shop store clinic centre center region "
    "country market environment env school node"
)
_ARMS = (
    "arm variety variant variation treatment trt option genotype gen cultivar hybrid entry drug "
    "dose product action strategy version design headline condition"
)
_AMOUNTS = (
    "n count number size sample obs observation visitor visit user impression view session trial "
    "patient participant subject plot rep replicate population year id rank"
)
_SUMMARIES = (
    "total totals subtotal sum mean means average averages avg overall all pooled median "
    "gesamt insgesamt summe mittel mittelwert durchschnitt moyenne somme promedio suma totale "
    "totaal gemiddelde razem toplam итого всего среднее 合计 总计 合計 平均 平均值 합계 평균"
)
_QUALIFIERS = f"grand sub trial weighted general of the at p {_AGENTS} {_ARMS}"
_DEVIATIONS = "se sed sem sd std stdev stddev stderr deviation variance cv lsd hsd"
_STATISTICS = f"{_DEVIATIONS} standard min max minimum maximum range p f n rank"


def _words(label: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", header_key(label))


def split_camel_case(label: str) -> str:
    """Return the label with a space between its words, so that "sdOld" becomes "sd Old"."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label)


def _is_among(word: str, known: str) -> bool:
    return not {word, word.removesuffix("s"), re.sub("ies$", "y", word)}.isdisjoint(known.split())


def _subject(heading: str) -> str:
    """A corner such as "site/variety" names the rows first."""
    words = _words(re.split(r"[/\\]", heading)[0])
    return words[0] if words and words[1:] in ([], ["id"], ["name"], ["no"]) else ""


def names_agents(heading: str) -> bool:
    return _is_among(_subject(heading), _AGENTS)


def names_arms(heading: str) -> bool:
    return _is_among(_subject(heading), _ARMS)


def names_labels(heading: str) -> bool:
    is_index = _is_among(_subject(heading), "name label id index row unnamed")
    return is_index or names_agents(heading) or names_arms(heading)


def names_amount(label: str) -> bool:
    """A number of things, or a year."""
    return any(_is_among(word, _AMOUNTS) for word in _words(label))


def names_deviation(label: str) -> bool:
    words = _words(label)
    return not set(words).isdisjoint(_DEVIATIONS.split()) or words[-2:] == ["standard", "error"]


def hints_at_summary(label: str) -> bool:
    return not set(_words(label)).isdisjoint(_SUMMARIES.split())


def names_summary(label: str) -> bool:
    """ "Grand mean" does, and "All Saints" does not."""
    known = f"{_SUMMARIES} {_QUALIFIERS}"
    return hints_at_summary(label) and all(_is_among(word, known) for word in _words(label))


def names_statistic(label: str) -> bool:
    """It may as well be a place, such as SE, so it counts only beside a summary."""
    words = _words(label)
    return names_summary(label) or (bool(words) and words[0] in _STATISTICS.split())
