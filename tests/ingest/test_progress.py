import re


def test_reading_shows_progress_unless_told_not_to(db, capsys, monkeypatch):
    monkeypatch.setattr("sensebase.progress._LOG_EVERY_SECONDS", 0)
    db.ingest([{"text": "One."}, {"text": "Two."}], corpus="a")
    assert "Reading: 2 sentences" in capsys.readouterr().err
    db.ingest([{"text": "Three."}], corpus="a", progress=False)
    assert capsys.readouterr().err == ""


def test_embedding_progress_follows_the_text_and_not_its_targets(
    db, tiny_model, capsys, monkeypatch
):
    monkeypatch.setattr("sensebase.progress._LOG_EVERY_SECONDS", 0)
    # Each text has 19 characters, the first with four targets and the second with one.
    db.ingest([{"text": "[bank] [bank] [bank] [bank]", "lemma": "bank"}], corpus="dense")
    db.ingest([{"text": "[bank] café bank", "text_pair": "bank!"}], corpus="sparse")
    db.embed(tiny_model, tokens="targets")
    assert re.findall(r"(\d+)%, [\d,.]+ characters/s", capsys.readouterr().err) == ["50", "100"]
