"""The race's tables and plot."""

_RACED = (
    ("batch", "flows_per_s", "1,000 flows a request", "flows/s"),
    ("single", "flows_per_s", "1 flow a request, 64 at once", "flows/s"),
    ("Zeek JSON", "flows_per_s", "Zeek JSON", "flows/s"),
    ("Suricata EVE", "flows_per_s", "Suricata EVE", "flows/s"),
    ("lone", "p50_ms", "A lone flow's median", "ms"),
    ("lone", "p99_ms", "A lone flow's p99", "ms"),
)
_TENSOR_SERVERS = ("MLServer", "Triton")


def _best(results, work, measure):
    """Each server's figure, with batching on or off, whichever is better."""
    ranked = sorted((row for row in results if row["work"] == work), key=lambda r: r["flows_per_s"])
    return {row["server"]: row[measure] for row in ranked}


def _figure(value, unit):
    return f"{value:.2f}" if unit == "ms" else f"{float(f'{value:.3g}'):,.0f}"


def _label(server):
    return f"{server} (tensor)" if server in _TENSOR_SERVERS else server


def print_tables(results):
    columns = [
        (title, unit, best)
        for work, measure, title, unit in _RACED
        if (best := _best(results, work, measure))
    ]
    print("| Server |", *(f"{title}, {unit} |" for title, unit, _ in columns))
    print("|---|" + "--:|" * len(columns))
    for server in dict.fromkeys(row["server"] for row in results):
        cells = (
            f"{_figure(best[server], unit)} |" if server in best else "|"
            for _, unit, best in columns
        )
        print(f"| {_label(server)} |", *cells)
    print("\n| flowsieve's body | flows/s | MB/s |\n|---|--:|--:|")
    for row in results:
        if row["server"] == "flowsieve" and row["work"] not in ("single", "lone"):
            print(f"| {row['work']} | {_figure(row['flows_per_s'], '')} | {row['mb_per_s']:.0f} |")
    for row in results:
        if row["failures"]:
            print(f"{row['server']} failed {row['failures']} requests of '{row['work']}'")


def draw(results, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 2.9), layout="constrained")
    servers = [name for name in _best(results, "batch", "flows_per_s") if name != "Empty handler"]
    by_all = [raced for raced in _RACED if set(servers) <= set(_best(results, *raced[:2]))]
    panels = figure.subplots(1, len(by_all), sharey=True)
    for axes, (work, measure, title, unit) in zip(panels, by_all, strict=True):
        values = [_best(results, work, measure)[server] for server in servers]
        colours = ["#0b6bcb" if server == "flowsieve" else "#a9b2bc" for server in servers]
        bars = axes.barh(list(map(_label, servers)), values, color=colours)
        axes.bar_label(bars, [_figure(value, unit) for value in values], padding=3)
        axes.set(title=title, xlabel=unit + (", less is better" if unit == "ms" else ""), xticks=[])
        axes.margins(x=0.33)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, dpi=110)
