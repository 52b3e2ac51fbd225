"""The one instruction that generative models get, in predictions and in exports."""

SHORT_ANSWER = "Answer the question using a single word or phrase."
MAX_ANSWER_TOKENS = 16
