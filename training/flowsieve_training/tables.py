"""Every plug-in, by the name that recipes use."""

from typing import TYPE_CHECKING

from flowsieve_training.plugins import Registry

if TYPE_CHECKING:
    from flowsieve_training.datasets.base import DataSet
    from flowsieve_training.models.base import Model
    from flowsieve_training.pipeline import Tuner
    from flowsieve_training.steps import Step

# Files are offered to the data sets in this order, and go to the first that recognises them.
DATASETS: "Registry[DataSet]" = Registry(
    "data set",
    {
        "cic": "datasets.cic:Cic",
        "kdd": "datasets.kdd:Kdd",
        "unsw-nb15": "datasets.unsw:Unsw",
        "nf-v2": "datasets.nf_v2:NetFlowV2",
        "awid": "datasets.awid:Awid",
        "zeek": "datasets.connections:Zeek",
        "table": "datasets.table:OwnTable",
        "connections": "datasets.connections:Connections",
    },
)

STEPS: "Registry[Step]" = Registry(
    "step",
    {
        "useful-inputs": "features.useful_inputs:UsefulInputs",
        "signed-log": "preprocessing.signed_log:SignedLog",
        "drop-constant": "preprocessing.encoding:DropConstant",
        "drop-sparse": "preprocessing.encoding:DropSparse",
        "impute": "preprocessing.encoding:Impute",
        "one-hot": "preprocessing.encoding:OneHot",
        "min-max": "preprocessing.scaling:MinMax",
        "standardise": "preprocessing.scaling:Standardise",
        "log-skewed": "preprocessing.scaling:LogSkewed",
        "deduplicate": "balancing.filters:Deduplicate",
        "z-score-outliers": "balancing.filters:ZScoreOutliers",
        "lof": "balancing.filters:LocalOutliers",
        "enn": "balancing.filters:EditedNeighbours",
        "one-sided-selection": "balancing.filters:OneSidedSelection",
        "smote": "balancing.oversampling:Smote",
        "adasyn": "balancing.oversampling:Adasyn",
        "borderline-smote": "balancing.oversampling:BorderlineSmote",
        "class-weights": "balancing.oversampling:ClassWeights",
        "correlation": "features.selection:Correlation",
        "regression-p-value": "features.selection:RegressionPValue",
        "lasso": "features.selection:LassoSelection",
        "forest-importance": "features.selection:ForestImportance",
        "boruta": "features.selection:Boruta",
        "catboost": "features.selection:CatBoostImportance",
        "pca": "features.pca:Pca",
        "autoencoder": "features.autoencoder:Autoencoder",
        "protocol-flows": "portable.protocol_flows:ProtocolFlows",
        "even-draw": "portable.drawing:EvenDraw",
        "unmirror": "portable.exporters:Unmirror",
        "lone-probes": "portable.drawing:LoneProbes",
        "no-lookalikes": "portable.drawing:NoLookalikes",
        "exporter-variants": "portable.exporters:ExporterVariants",
        "flow-shape": "portable.shape:FlowShape",
    },
)

MODELS: "Registry[Model]" = Registry(
    "model",
    {
        "step-network": "models.step_network:StepNetwork",
        "plain-step-network": "portable.network:PlainStepNetwork",
        "mlp": "models.dense:Mlp",
        "dnn": "models.dense:Dnn",
        "cnn": "models.convolutional:Cnn",
        "emlp-cnn": "models.convolutional:EmlpCnn",
        "transformer-dnn": "models.transformers:TransformerDnn",
        "ensemble": "models.transformers:Ensemble",
        "sequence-blocks": "models.sequence:SequenceBlocks",
        "decision-tree": "models.trees:DecisionTree",
        "random-forest": "models.trees:RandomForest",
        "xgboost": "models.trees:XGBoost",
        "naive-bayes": "models.classical:NaiveBayes",
        "knn": "models.classical:NearestNeighbours",
        "svm": "models.classical:Svm",
    },
)

TUNERS: "Registry[Tuner]" = Registry("tuner", {"grey-wolf": "tuning.search:GreyWolf"})
