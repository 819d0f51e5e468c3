"""The names under which a trained model is stored. Changing one needs a migration."""

# Inputs and outputs of the ONNX graphs, in positional order.
ENCODER_INPUTS = ("pieces", "weights", "words", "lengths")
PRETRAINED_ENCODER_INPUTS = ("sentences",)
ENCODER_OUTPUT = "vectors"
READER_INPUTS = ("query", "queries", "actions", "kinds", "signals", "ages", "filled")
READER_OUTPUTS = ("context", "attention", "pointer")
CONTEXT_ENCODER_INPUTS, CONTEXT_ENCODER_OUTPUT = ("tokens", "features"), "states"
PREDICTOR_INPUTS, PREDICTOR_OUTPUT = ("states", "tokens", "features", "prefixes"), "probabilities"
BACKBONE_INPUT, BACKBONE_OUTPUT = "ids", "sentences"

WEIGHT_KEYS = {
    "encoder.embedding": "encoder.embedding",
    "encoder.gru": "encoder.gru",
    "encoder.hidden": "encoder.hidden",
    "encoder.output": "encoder.output",
    "reader.write": "reader.write",
    "reader.attend_query": "reader.attend_query",
    "reader.attend_slot": "reader.attend_slot",
    "reader.norm": "reader.norm",
    "reader.energy": "reader.energy",
    "reader.combine": "reader.combine",
    "reader.kind_and_age": "reader.kind_and_age",
    "reader.ignored_scale": "reader.ignored",
    "reader.attend_similarity": "reader.likeness",
    "reader.pointer_head": "reader.point",
    "reader.cold_start_head": "reader.newcomer",
    "decoder.context_encoder": "decoder.context_encoder",
    "decoder.predictor": "decoder.predictor",
}
"""From each layer's attribute path in the network to the prefix of its keys in `weights.pt`."""

RANKER_KEYS = {"feature_names": "names", "base_weights": "base_weights", "null_score": "null_score"}
RESIDUAL_KEYS = {
    "feature_min": "low",
    "feature_max": "high",
    "feature_mean": "mean",
    "feature_scale": "scale",
    "linear_weights": "linear",
    "hidden_weights": "hidden",
    "hidden_bias": "bias",
    "output_weights": "output",
}
"""From each field of a ranker's weights to its array's name in `ranker-TASK.npz`."""
