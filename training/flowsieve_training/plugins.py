"""Every step, model and tuner, by the name that recipes use. Data sets are in `datasets`."""

from flowsieve_training.core.model import Model
from flowsieve_training.core.registry import Registry, Settings
from flowsieve_training.core.steps import Step

STEPS: Registry[Step] = Registry(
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
        "quantiles": "preprocessing.scaling:Quantiles",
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
        "capped-log": "behaviour.network:CappedLog",
    },
)

MODELS: Registry[Model] = Registry(
    "model",
    {
        "ramp-network": "models.default.network:RampNetwork",
        "plain-ramp-network": "portable.network:PlainRampNetwork",
        "behaviour-network": "behaviour.network:BehaviourNetwork",
        "mlp": "models.papers.dense:Mlp",
        "dnn": "models.papers.dense:Dnn",
        "cnn": "models.papers.convolutional:Cnn",
        "emlp-cnn": "models.papers.convolutional:EmlpCnn",
        "transformer-dnn": "models.papers.transformers:TransformerDnn",
        "ensemble": "models.papers.transformers:Ensemble",
        "sequence-blocks": "models.papers.sequence:SequenceBlocks",
        "decision-tree": "models.papers.trees:DecisionTree",
        "random-forest": "models.papers.trees:RandomForest",
        "xgboost": "models.papers.trees:XGBoost",
        "naive-bayes": "models.papers.classical:NaiveBayes",
        "knn": "models.papers.classical:NearestNeighbours",
        "svm": "models.papers.classical:Svm",
    },
)

TUNERS: Registry[Settings] = Registry("tuner", {"grey-wolf": "tuning.search:GreyWolf"})
