import pytest

from tests.ingest.readers.reading import read, refusal, write
from tests.ingest.readers.samples import SEMCOR, quoted

TAGFILE = """<contextfile concordance=brown1>
<context filename=br-z02 paras=yes>
<s snum=1>
<wf cmd=done rdf=group pos=NNP lemma=group wnsn=1 lexsn=1:03:00:: pn=group>Town_Council</wf>
<punc>&</punc>
<wf cmd=tag pos=NNP>Red_Banks</wf>
<wf cmd=done pos=NN lemma=take_place wnsn=1 lexsn=2:30:00::>took_place</wf>
<wf cmd=done pos=JJ lemma=previous wnsn=1 lexsn=5:00:00:preceding(a):00>previous</wf>
<wf cmd=done pos=NN lemma=process wnsn=0;1;2 lexsn=1:22:00::;1:04:00::;1:09:00::>processes</wf>
<wf cmd=done pos=VB lemma=zoom wnsn=0 lexsn=2:38:09::>zoomed</wf>
<wf cmd=tag pos=NNS>dining_rooms</wf>
</s>
</context>
</contextfile>
"""


@pytest.mark.parametrize(
    ("name", "content"), [("br-z02", TAGFILE), ("br-z02.xml", quoted(TAGFILE))]
)
def test_words_and_keys(tmp_path, name, content):
    [sentence] = read(write(tmp_path / "brown2" / "tagfiles" / name, content))
    assert (
        sentence.text
        == "Town Council & Red Banks took place previous processes zoomed dining rooms"
    )
    assert (sentence.dataset, sentence.document, sentence.language) == ("brown2", "br-z02", "en")
    assert [(t.form, t.lemma, t.pos, t.senses) for t in sentence.tokens] == [
        ("Town Council", "group", "NOUN", ("group%1:03:00::",)),
        ("&", "&", "PUNCT", ()),
        ("Red Banks", "red_banks", "PROPN", ()),
        ("took place", "take_place", "VERB", ("take_place%2:30:00::",)),
        ("previous", "previous", "ADJ", ("previous%5:00:00:preceding:00",)),
        ("processes", "process", "NOUN", ("process%1:04:00::", "process%1:09:00::")),
        ("zoomed", "zoom", "VERB", ()),
        ("dining rooms", "dining_room", "NOUN", ()),
    ]
    assert all(token.is_target == bool(token.senses) for token in sentence.tokens)


def test_an_attribute_may_be_empty_or_quoted(tmp_path):
    clean = read(write(tmp_path / "br-z01", SEMCOR))
    odd = SEMCOR.replace("cmd=tag pos=CD", 'cmd=tag rdf= sep="-" pos=CD')
    assert read(write(tmp_path / "br-z01", odd)) == clean


@pytest.mark.parametrize(
    ("damaged", "told"),
    [
        (SEMCOR[: SEMCOR.index("<s snum=2>")], "line 11: malformed XML (no element found)"),
        (SEMCOR.replace("two</wf>", "two"), "line 11: malformed XML (mismatched tag)"),
        (SEMCOR.replace("<wf cmd=tag pos=CD>", ""), "line 8:"),
        (SEMCOR.replace(">two<", "><"), "line 8: <wf> holds no word"),
        (SEMCOR.replace("lemma=bank ", ""), "line 9: a word has lexsn but no lemma"),
    ],
    ids=range(5),
)
def test_damage_is_reported_by_line(tmp_path, damaged, told):
    assert f"br-z01, {told}" in refusal(write(tmp_path / "br-z01", damaged))
