"""Start-up, two cores, Dask, and each command on an input and on ten times as much."""

import shutil

from harness import (
    DEV,
    LOGPROBS,
    MODEL,
    ROOT,
    SHARED,
    SMALL_LM,
    TOKENS,
    WFSTASR,
    faster,
    main,
    row,
    run,
    timed,
)

import wfstasr

SHORT_FILE = ROOT / "examples/kitchen.wav"


def quickest(command, **environment):
    return min((run(command, **environment) for _ in range(3)), key=lambda timing: timing.seconds)


def start(work):
    row("`--help`", "", quickest(f"{WFSTASR} --help"))
    for name in ("static", "static-full"):
        row(
            f"One short file, {name} graph",
            "",
            quickest(f"{WFSTASR} decode {SHORT_FILE} --graph {work}/{name}"),
        )
    fresh = {
        "WFSTASR_CACHE": work / "no-parts-at-all",
        "NUMBA_CACHE_DIR": work / "no-kernels-at-all",
    }
    for folder in fresh.values():
        shutil.rmtree(folder, ignore_errors=True)
    row(
        "English dictation of a short file, first run",
        "",
        run(f"{WFSTASR} decode {SHORT_FILE}", **fresh),
    )
    row("The same, later", "", quickest(f"{WFSTASR} decode {SHORT_FILE}", **fresh))


def cores(work):
    import distributed

    command = f"{WFSTASR} decode {f'{DEV}/mfcc.ark ' * 2}"
    for name, graph in (
        ("lazy", f"--model {MODEL} --lm {SMALL_LM}"),
        ("static", f"--graph {work}/static"),
    ):
        run(f"{WFSTASR} decode {SHORT_FILE} {graph}")
        one, two = (run(f"{command} {graph} --jobs {jobs}") for jobs in (1, 2))
        assert one.stdout == two.stdout
        row(
            f"libri-dev twice, {name}: one job, then two",
            one,
            two,
            faster(one.seconds, two.seconds),
        )
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        two = run(f"{command} {graph} --scheduler {cluster.scheduler_address}")
    assert one.stdout == two.stdout
    row("The same on two Dask workers", one, two, faster(one.seconds, two.seconds))


def growth(work):
    """Time through the command, and through Python once its kernels are loaded."""
    texts, entries = (
        (DEV / "text").read_text().splitlines(),
        (DEV / "wav.scp").read_text().splitlines(),
    )
    asr = wfstasr.Recognizer(graph=work / "static")
    ctc = wfstasr.Recognizer(model=wfstasr.ctc_model(TOKENS), lm=SMALL_LM)
    aligner, spotter = wfstasr.Aligner(model=MODEL), wfstasr.KeywordSpotter(["country"])
    commands = wfstasr.Recognizer(grammar=SHARED / "data/commands/commands.gram")
    sizes = []
    for count in (1, 10, 100):
        folder = work / f"first-{count}"
        folder.mkdir(exist_ok=True)
        (folder / "text").write_text("\n".join(texts[:count]))
        (folder / "wav.scp").write_text(
            "\n".join(line.replace(" ", f" {DEV}/") for line in entries[:count])
        )
        sizes.append((folder, [LOGPROBS] * max(1, count // 10)))
    jobs = {
        "decode --format json": (
            f"decode {{0}} --format json --graph {work}/static",
            lambda f, s: asr.decode_all(f),
        ),
        "decode --grammar": (
            f"decode {{0}} --grammar {SHARED}/data/commands/commands.gram",
            lambda f, s: commands.decode_all(f),
        ),
        "decode --scores --format json": (
            f"decode {{1}} --scores --tokens {TOKENS} --lm {SMALL_LM} --format json",
            lambda f, s: ctc.decode_all(s, scores=True),
        ),
        "align": (
            f"align {{0}} --model {MODEL} --force",
            lambda f, s: aligner.align_all(f, force=True),
        ),
        "spot": ("spot {0} -k country", lambda f, s: spotter.spot(f)),
    }
    for name, (command, call) in jobs.items():
        figures = []
        for folder, scores in sizes:
            whole = run(f"{WFSTASR} {command.format(folder, ' '.join(map(str, scores)))}")
            figures.append(f"{whole}; {timed(list, call(folder, scores))[1]:.2g} s in Python")
        row(f"`{name}`", *figures[1:])


if __name__ == "__main__":
    main(__doc__, [start, cores, growth])
