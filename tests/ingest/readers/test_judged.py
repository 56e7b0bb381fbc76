"""The readers of the judged sets, on samples written for these tests and on the sets themselves."""

import json
import shutil

import pytest

from tests.ingest.readers.reading import (
    assert_well_formed,
    identities,
    read,
    refusal,
    targets,
    texts,
    write,
)

USES = (
    "lemma\tpos\tgrouping\tidentifier\tcontext\tindexes_target_token\n"
    "bank_nn\tnn1\t1\tu1\tThe bank was muddy.\t4:8\n"
    "bank_nn\tnn1\t2\tu2\tA bank failed.\t2:6\n"
    "bank_nn\tnn1\t2\tu3\tbank ?? illegible\t0:4\n"
)
CLUSTERS = "identifier\tcluster\nu2\t1\nu3\t-1\nu1\t0\n"
WIC = (
    "bank\tN\t1-3\tA bank failed .\tWe rowed between banks .\n"
    "row\tV\t0-1\tRow faster !\tWe rowed home .\n"
)
PAIR = {"id": "dev.en-fr.0", "lemma": "go", "pos": "VERB", "sentence1": "We went home."}
PAIR |= {"sentence2": "Il s'est vite rendu là.", "ranges1": "3-7", "ranges2": "3-8,14-19"}
SEMEVAL = (
    '<?xml version="1.0" encoding="UTF-8"?>\n<lie.v.test>'
    "<lie.v.1>They lie .<TargetSentence>A &amp; B lay down . </TargetSentence>Then .</lie.v.1>"
    "<lie.v.2><TargetSentence>He lied , and lies still .</TargetSentence></lie.v.2>"
    "<lie.v.3><TargetSentence>He lied , and lies still .</TargetSentence></lie.v.3>"
    "</lie.v.test>"
)


def senseval(context, answers='<answer instance="a.1" senseid="cord"/>', item="line-n"):
    return (
        '<?xml version="1.0"?>\n<!DOCTYPE corpus SYSTEM "lexical-sample.dtd">\n'
        f"<corpus lang='english'>\n<lexelt item=\"{item}\">\n"
        f'<instance id="a.1">\n{answers}\n<context>\n{context}\n</context>\n</instance>\n'
        "</lexelt>\n</corpus>\n"
    )


@pytest.fixture
def dwug(tmp_path):
    write(tmp_path / "wug/data/bank_nn/uses.csv", USES)
    write(tmp_path / "wug/clusters/opt/bank_nn.csv", CLUSTERS)
    return tmp_path / "wug"


def test_dwug_clusters_are_senses_and_noise_is_none(dwug, tmp_path):
    archive = shutil.make_archive(tmp_path / "download", "zip", tmp_path, "wug")
    for data in (dwug, dwug / "data/bank_nn/uses.csv", archive):
        assert [t.senses for t in targets(read(data))] == [("bank_nn.0",), ("bank_nn.1",), ()]


def test_other_clusters_make_another_source(dwug):
    before = identities(dwug)
    write(dwug / "clusters/opt/bank_nn.csv", CLUSTERS.replace("u2\t1", "u2\t0"))
    assert identities(dwug) != before


@pytest.mark.parametrize(
    ("line", "complaint"), [("u9\t0", "such as 'u9'"), ("u1\t1", "line 5"), ("u4,1", "line 5")]
)
def test_clusters_that_do_not_fit_the_uses(dwug, line, complaint):
    write(dwug / "clusters/opt/bank_nn.csv", f"{CLUSTERS}{line}\n")
    assert complaint in refusal(dwug)


def test_wic_has_a_sentence_and_a_target_for_each_side(tmp_path, caplog):
    write(tmp_path / "dev.data.txt", WIC.replace("\n", "\r\n"))
    write(tmp_path / "dev.gold.txt", "F\r\nT\r\n\r\n")
    sentences = read(tmp_path)
    assert [(t.form, t.lemma, t.pos, t.instance_id) for t in targets(sentences)] == [
        ("bank", "bank", "NOUN", "dev.1.1"),
        ("banks", "bank", "NOUN", "dev.1.2"),
        ("Row", "row", "VERB", "dev.2.1"),
        ("rowed", "row", "VERB", "dev.2.2"),
    ]
    assert [(s.meta["pair"], s.meta["same"]) for s in sentences[1:3]] == [("1", "F"), ("2", "T")]
    assert not caplog.messages


@pytest.mark.parametrize(
    ("data", "gold", "complaint"),
    [
        (WIC, "T\n", "has 1 judgments"),
        (WIC, "T\nyes\n", "dev.gold.txt, line 2"),
        (WIC.replace("0-1", "0-9"), "T\nF\n", "dev.data.txt, line 2"),
        (WIC + "row\tV\n", "T\nF\nF\n", "dev.data.txt, line 3"),
    ],
)
def test_faults_in_wic(tmp_path, data, gold, complaint):
    write(tmp_path / "dev.gold.txt", gold)
    assert complaint in refusal(write(tmp_path / "dev.data.txt", data))


def test_mcl_wic_across_languages(tmp_path):
    write(tmp_path / "dev.en-fr.data", json.dumps([PAIR]))
    write(tmp_path / "dev.en-fr.gold", json.dumps([{"id": "dev.en-fr.0", "tag": "T"}]))
    sentences = read(tmp_path)
    assert [(s.language, s.meta["same"]) for s in sentences] == [("en", "T"), ("fr", "T")]
    english, french = targets(sentences)
    assert (english.form, english.lemma, french.form) == ("went", "go", "rendu")
    assert french.lemma != "go"


def test_faults_in_mcl_wic(tmp_path):
    file = write(tmp_path / "dev.en-fr.data", json.dumps([PAIR | {"ranges1": "30-70"}]))
    assert "dev.en-fr.data, pair 1: 30:70 is no word" in refusal(file)
    assert "malformed JSON" in refusal(write(file, json.dumps([PAIR])[:-3]))
    write(tmp_path / "dev.en-fr.gold", json.dumps([{"id": "dev.en-fr.1", "tag": "T"}]))
    assert "in only one of" in refusal(write(file, json.dumps([PAIR])))


def test_semeval_finds_the_word_in_its_own_sentence(tmp_path):
    write(tmp_path / "test_data/verbs/lie.v.xml", SEMEVAL)
    key = "lie.v lie.v.2 lie.v.9\nlie.v lie.v.1 lie.v.4\nlie.v lie.v.3 lie.v.9\n"
    write(tmp_path / "keys/all.key", key)
    sentences = read(tmp_path)
    assert texts(sentences)[:3] == ["They lie .", "A & B lay down .", "Then ."]
    assert {s.document for s in sentences[:3]} == {"lie.v.1"}
    assert [(t.form, t.lemma, t.pos, *t.senses) for t in targets(sentences)] == [
        ("lay", "lie", "VERB", "lie.v.4"),
        ("lied", "lie", "VERB", "lie.v.9"),
        ("lies", "lie", "VERB", "lie.v.9"),
    ]


def test_semeval_cut_short_or_without_its_word(tmp_path, caplog):
    assert "cut short" in refusal(write(tmp_path / "lie.v.xml", SEMEVAL[:-30]))
    assert len(targets(read(write(tmp_path / "lie.v.xml", SEMEVAL.replace("lay", "sat"))))) == 2
    assert "not found in lie.v.1" in caplog.text


@pytest.mark.parametrize(
    "context",
    [
        "Tie it .\nA & B cut two <head>lines</head> .\nIt fell .",
        "<s> Tie it . </s> <@> </p> <p> <s> A &amp; B cut two <head>lines</head> . </s> It fell .",
        'Tie <p="VB"/> it <p="PRP"/> . <p="."/> A <p="NNP"/> & <p="CC"/> <{B}> <p="NNP"/> cut '
        '<p="VBD"/> two <p="CD"/> <head>lines <p="NNS"/></head> . <p="."/> It fell . <p="."/>',
        'Tie it . <wf pos="NNP">A</wf><wf pos="CC">&amp;</wf> B <sat id="x">cut</sat> two '
        '<head sats="x"><wf pos="NNS">lines</wf></head> . It fell .',
    ],
)
def test_senseval_in_each_of_its_dialects(tmp_path, context):
    sentences = read(write(tmp_path / "line.pos", senseval(context)))
    assert texts(sentences) == ["Tie it .", "A & B cut two lines .", "It fell ."]
    [target] = targets(sentences)
    assert (target.form, target.lemma, target.pos) == ("lines", "line", "NOUN")
    assert (target.senses, target.instance_id, sentences[1].language) == (("cord",), "a.1", "en")
    for sentence in sentences:
        assert_well_formed(sentence)


def test_senseval_answers_in_a_key(tmp_path):
    file = write(tmp_path / "test.xml", senseval("Fine <head>art</head>.", "", "art.n"))
    write(tmp_path / "test.key", "art a.1 P art%1:06:00:: art%1:04:00::/0.5\n")
    assert targets(read(file))[0].senses == ("art%1:06:00::", "art%1:04:00::")


def test_faults_in_senseval(tmp_path):
    file = tmp_path / "line.xml"
    assert "line 5: the instance 'a.1' has no <head>" in refusal(write(file, senseval("A line.")))
    cut = senseval("A <head>line</head>.").partition("</instance>")[0]
    assert "line 5: the instance 'a.1' is never closed" in refusal(write(file, cut))


@pytest.mark.slow
@pytest.mark.usefixtures("no_guessed_lemmas")
@pytest.mark.parametrize(
    ("name", "uses", "with_senses"),
    # Five of SemEval's 8,915 uses are spelt as dialect, such as "figger", and are not found.
    [("wic", 2 * 7466, 0), ("mcl-wic", 2 * 5000, 0), ("semeval2010", 8910, 8910)],
)
def test_the_published_sets(public_corpus, name, uses, with_senses):
    found = targets(read(public_corpus(name)))
    assert (len(found), sum(bool(token.senses) for token in found)) == (uses, with_senses)
