"""The model card that is generated with each bundle."""

from collections.abc import Sequence

from flowsieve.detection.manifest import Manifest
from flowsieve_training.datasets.split import Split
from flowsieve_training.evaluation.metrics import Results
from flowsieve_training.evaluation.tables import (
    Figures,
    as_markdown,
    result_figures,
    unused_column_figures,
)
from flowsieve_training.fitting import Trained

CARD_FILE = "README.md"

_READS = {
    "cic": "Java CICFlowMeter records, in any of their header spellings",
    "portable": "what all flow exporters share",
    "table": "records with the training table's own field names",
}


def model_card(
    manifest: Manifest,
    trained: Trained,
    split: Split,
    results: Results | None,
    sections: Sequence[str],
) -> str:
    recipe = trained.recipe
    families = {attack.name: attack.family for attack in manifest.classes}
    facts = {
        "Reads": _READS[manifest.view],
        "Recipe": f"{recipe.name}, seed {recipe.seed}",
        "Trained on": f"{len(split.train):,} flows of {', '.join(split.train.source_names)}",
        "Tested on": f"{len(split.test):,} flows: {split.method}" if results else "nothing here",
        "Parameters": f"{trained.parameters:,}",
        "Training": "stopped by the time budget" if trained.budget_limited else "ran to its end",
        "Runs on": "the CPU only" if manifest.cpu_only else "the CPU, or CUDA (unmeasured)",
        "Attack from a score of": f"{manifest.thresholds.attack:.4g}",
        "Type unknown below a confidence of": f"{manifest.thresholds.confidence:.4g}",
        "Inputs": ", ".join(given.name for given in manifest.inputs),
    }
    classes = Figures(
        "Classes",
        ("Class", "Family", "Training flows"),
        [
            (name, families.get(name, ""), f"{count:,}")
            for name, count in trained.counts_before.items()
            if count
        ],
    )
    parts = [
        f"# Model card: {manifest.name}",
        as_markdown(recipe.description),
        "\n".join(f"- **{name}:** {as_markdown(fact)}" for name, fact in facts.items()),
        "\n".join(f"- {as_markdown(note)}" for note in recipe.notes),
        "The figures hold for traffic like the training data. Expect worse on another network, "
        "until `flowsieve adapt` has seen it.",
        *(figures.markdown() for figures in (result_figures(results) if results else ())),
        classes.markdown(),
        *(figures.markdown() for figures in unused_column_figures(trained.unused_columns)),
        *sections,
    ]
    return "\n\n".join(part.strip() for part in parts if part) + "\n"
