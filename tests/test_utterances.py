"""Which utterances the inputs hold, and what each is called."""

import os

from wfstasr.formats.utterances import input_files


def test_the_files_that_inputs_would_read_are_listed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    read = {"loose/a.wav", "loose/a.lab", "loose/in/b.npy", "loose/utt2spk", "one.wav", "one.txt"}
    read |= {"data/wav.scp", "data/feats.scp", "data/segments", "data/text", "data/c.wav"}
    read |= {"audio/d.wav", "f.ark", "g.ark", "list", "e.wav"}
    for name in read | {"loose/notes.txt", "data/unlisted.wav"}:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "data/wav.scp").write_text("c c.wav\nd audio/d.wav\nx touch ran |\ny lost.wav\n")
    (tmp_path / "data/feats.scp").write_text("c f.ark:12[0:3]\n")
    (tmp_path / "list").write_text("e e.wav\n")
    os.mkfifo("pipe.scp")
    sources = ["loose", "one.wav", "data", "ark:g.ark", "scp:list", "scp:-", "pipe.scp", "lost"]
    assert set(map(str, input_files(sources))) == read
