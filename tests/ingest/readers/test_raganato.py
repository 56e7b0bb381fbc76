import gzip

import pytest

from tests.ingest.readers.reading import identities, read, refusal, targets, write
from tests.ingest.readers.samples import GOLD, MONEY, RAGANATO, RIVER


def write_set(folder, name, xml=RAGANATO, gold=GOLD):
    write(folder / f"{name}.gold.key.txt", gold)
    return write(folder / f"{name}.data.xml", xml.replace("mine", name))


def write_all(folder):
    start, end = RAGANATO.index("<text"), RAGANATO.index("</corpus>")
    sets = ("senseval2", "senseval3")
    body = "".join(RAGANATO[start:end].replace("d000", f"{name}.d000") for name in sets)
    xml = RAGANATO[:start].replace("mine", "-".join(sets)) + body + RAGANATO[end:]
    gold = "".join(GOLD.replace("d000", f"{name}.d000") for name in sets)
    return write_set(folder, "ALL", xml, gold)


def test_keys_come_from_beside_the_xml(tmp_path):
    sentences = read(write_set(tmp_path, "mine", gold=GOLD.replace(RIVER, f"{RIVER} {MONEY}")))
    assert [(t.instance_id, t.senses) for t in targets(sentences)] == [
        ("d000.s000.t000", (RIVER, MONEY)),
        ("d000.s001.t000", (MONEY,)),
    ]
    assert (sentences[0].dataset, sentences[0].tokens[-1].pos) == ("mine", "PUNCT")


def test_changed_keys_change_the_source(tmp_path):
    before = identities(write_set(tmp_path, "mine"))
    assert identities(write_set(tmp_path, "mine", gold=GOLD.replace(RIVER, MONEY))) != before


def test_compressed_xml_finds_its_keys(tmp_path):
    expected = read(write_set(tmp_path / "plain", "mine"))
    xml = write(tmp_path / "a" / "mine.data.xml.gz", gzip.compress(RAGANATO.encode()))
    keys = write(tmp_path / "a" / "mine.gold.key.txt.gz", gzip.compress(GOLD.encode()))
    assert read([xml, keys]) == expected
    write(xml.with_name("mine.gold.key.txt"), GOLD)
    assert read(xml) == expected


def test_a_systems_answers_are_not_taken_for_gold(tmp_path, caplog):
    write(tmp_path / "mine.key", GOLD)
    sentences = read(write(tmp_path / "mine.data.xml", RAGANATO))
    assert [token.senses for token in targets(sentences)] == [(), ()]
    assert "2 of 2 instances have no gold key" in caplog.text


def test_a_part_reads_as_it_does_in_all(tmp_path):
    part = read(write_set(tmp_path, "senseval2"))
    assert part == read(write_all(tmp_path))[:2]
    assert part[0].dataset == "senseval2"
    assert targets(part)[0].instance_id == "senseval2.d000.s000.t000"


def test_all_with_its_parts_is_read_once(tmp_path, caplog):
    write_all(tmp_path)
    for name in ("senseval2", "senseval3", "semeval2007"):
        write_set(tmp_path, name)
    ids = [token.instance_id for token in targets(read(tmp_path))]
    assert len(ids) == len(set(ids)) == 6
    assert "senseval2.data.xml, senseval3.data.xml only repeat" in caplog.text


def test_another_language_and_a_declared_encoding(tmp_path):
    xml = RAGANATO.replace("UTF-8", "ISO-8859-1").replace('"en"', '"fr"')
    [sentence, _] = read(write(tmp_path / "a.xml", xml, "latin-1"))
    assert (sentence.language, sentence.tokens[1].form) == ("fr", "café")


@pytest.mark.parametrize(
    ("xml", "gold", "told"),
    [
        (RAGANATO.replace("two</wf>", "two"), GOLD, "mine.data.xml, line 11: malformed XML"),
        (RAGANATO.replace("s001.t000", "s000.t000"), GOLD, "line 14: the instance id"),
        (RAGANATO, GOLD + f"d009.s000.t000 {RIVER}\n", "such as 'd009.s000.t000'"),
        (RAGANATO, GOLD + GOLD, "key.txt, line 3: 'd000.s000.t000' is listed twice"),
        (RAGANATO, "d000.s000.t000\n", "key.txt, line 1: 'd000.s000.t000' has no sense key"),
        (
            RAGANATO.replace("<corpus", '<!DOCTYPE corpus [<!ENTITY a "aaaa">]>\n<corpus'),
            GOLD,
            "line 2: the XML entity 'a' is not expanded",
        ),
    ],
    ids=range(6),
)
def test_faults(tmp_path, xml, gold, told):
    assert told in refusal(write_set(tmp_path, "mine", xml, gold))


@pytest.mark.parametrize("declaration", ["", '<?xml version="1.0"?>\n'])
def test_a_second_corpus_in_the_file(tmp_path, declaration):
    second = RAGANATO.partition("\n")[2].replace("d000", "d0000000").replace("mine", "mun")
    xml, gold = RAGANATO + declaration + second, GOLD + GOLD.replace("d000", "d0000000")
    sentences = read(write_set(tmp_path, "both", xml + "<!-- end -->\n", gold))
    assert [sentence.dataset for sentence in sentences] == ["both", "both", "mun", "mun"]
    assert [token.senses for token in targets(sentences)] == [(RIVER,), (MONEY,)] * 2
    cut = xml.removesuffix("</text>\n</corpus>\n") + "</corpus>\n"
    line = cut.count("\n")
    assert f"line {line}: malformed XML" in refusal(write_set(tmp_path, "both", cut, gold))
