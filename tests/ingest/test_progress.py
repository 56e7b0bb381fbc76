def test_reading_shows_progress_unless_told_not_to(db, capsys, monkeypatch):
    monkeypatch.setattr("sensebase.progress._LOG_EVERY_SECONDS", 0)
    db.ingest([{"text": "One."}, {"text": "Two."}], corpus="a")
    assert "Reading: 2 sentences" in capsys.readouterr().err
    db.ingest([{"text": "Three."}], corpus="a", progress=False)
    assert capsys.readouterr().err == ""
