"""The published numbers, and the names that tables and figures use."""

LANGUAGES = {"zh": "Mandarin", "ja": "Japanese", "ar": "Arabic", "es": "Spanish", "yue": "Cantonese"}
"""The languages that are paired with English."""
TATOEBA = {
    "MiniLM": {"zh": 96.1, "ja": 92.5, "ar": 90.6, "es": 96.5, "yue": 76.1},
    "LaBSE": {"zh": 96.3, "ja": 96.5, "ar": 91.1, "es": 98.8, "yue": 91.7},
}
"""Retrieval into English at the last layer (MTEB's results)."""
TATOEBA_PAIRS = 1000
MASSIVE = {
    "intents": {"zh": 61.9, "ja": 44.8, "ar": 62.8, "es": 78.8},
    "all_locales": {"en": 88.3, "zh": 84.9, "ja": 83.9, "ar": 80.7, "es": 86.9},
}
"""XLM-R base's intent accuracy, trained on English and on all locales (FitzGerald et al. 2023)."""

ENCODERS = {
    "bert-base-multilingual-cased": "mBERT",
    "xlm-roberta-base": "XLM-R",
    "paraphrase-multilingual-MiniLM-L12-v2": "MiniLM",
    "infoxlm-base": "InfoXLM",
}
TRAINING = {
    "linear": "linear classifier",
    "linear_cantonese": "linear classifier",
    "intents": "fine-tuned",
    "cantonese": "fine-tuned",
    "levelled": "fine-tuned for 4 epochs",
    "all_locales": "fine-tuned on all locales",
    "without_mandarin": "fine-tuned without Mandarin",
    "xnli": "fine-tuned on SNLI, tested on XNLI",
}
UNTRAINED = "No further training"
CENTRED = "No further training, centred"
SHUFFLED = "MLM + TLM on shuffled pairs"
# A row is named for its objective. A model's name would be taken for that released model.
OBJECTIVES = {
    "step0": UNTRAINED,
    "mlm": "MLM",
    "clm": "CLM",
    "mlm+tlm": "MLM + TLM",
    "ranking": "Translation ranking",
    "mlm+tlm+xlco": "MLM + TLM + XLCO",
    "mrtd+trtd": "Replaced-token detection",
    "mlm+tlm+camlm+btmlm": "MLM + TLM + CAMLM + BTMLM",
    "tlm+veco": "TLM + cross-attention MLM",
    "mass": "Span prediction",
    "mbart": "Denoising",
}


def language_name(code: str) -> str:
    """Name a language. The language of a user's training file has a blank code."""
    return {"": "Training language", "en": "English", **LANGUAGES}.get(code, code)
