"""pandas and XGBoost on a file, reading only the columns that the trees use.

python on_xgboost.py MODELS_FOLDER FLOWS.csv > verdicts.ndjson
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from xgboost import Booster


class Trees:
    def __init__(self, folder):
        self.binary, self.multiclass = (
            Booster({"nthread": 1}, model_file=folder / name)
            for name in ("binary.ubj", "multiclass.ubj")
        )
        about = json.loads((folder / "about.json").read_text())
        self.fields, self.names = about["fields"], np.array(about["names"], object)

    def classify(self, frame):
        features = frame[self.fields].to_numpy(np.float32)
        score = self.binary.inplace_predict(features)
        is_attack, attack_type = score >= 0.5, np.full(len(score), None)
        shares = self.multiclass.inplace_predict(features[is_attack])
        attack_type[is_attack] = self.names[shares.reshape(-1, len(self.names)).argmax(1)]
        return pd.DataFrame({"attack": is_attack, "score": score, "attack_type": attack_type})


if __name__ == "__main__":
    trees = Trees(Path(sys.argv[1]))
    flows = pd.read_csv(sys.argv[2], usecols=trees.fields, engine="pyarrow")
    trees.classify(flows).to_json(sys.stdout, orient="records", lines=True)
