from rich.progress import Progress as Bars

from vqagen.progress import show_progress


def test_the_rate_counts_the_wait_before_a_burst(capsys, monkeypatch):
    clock, start = [0], Bars.__init__
    monkeypatch.setattr(Bars, "__init__", lambda *args, **options: start(*args, **options, get_time=lambda: clock[0]))
    with show_progress(visible=True) as progress:
        progress.expect("personas", 96, "questions")
        for clock[0] in (1190, 1200):
            progress.advance("personas", 24)
    assert "2.4/min 0:20:00" in capsys.readouterr().err
