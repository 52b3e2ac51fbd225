"""Round trips through a pivot language."""

import json
import re
from collections.abc import Mapping
from itertools import chain, zip_longest

from vqagen.core.errors import InputError
from vqagen.core.settings import TranslationSettings
from vqagen.core.text import tidy, wording, words
from vqagen.models.hub import ModelRef, local_folder
from vqagen.shifts.translation.beam_search import BeamSearch, CTranslate2Search, TransformersSearch
from vqagen.shifts.translation.pivots import routes

T5_LANGUAGES = {"en": "English", "fr": "French", "de": "German", "ro": "Romanian", "es": "Spanish"}
# Newer Marian models name their targets by ISO 639-3.
_LONG_CODES = {
    "ar": "ara", "de": "deu", "en": "eng", "es": "spa", "fr": "fra", "hi": "hin", "it": "ita",
    "ja": "jpn", "nl": "nld", "pt": "por", "ro": "ron", "ru": "rus", "vi": "vie", "zh": "cmn_Hans",
}  # fmt: skip
PIVOTS_PER_ATTEMPT = 2
KNOWN_SENTENCE = "Where is the red house?"


class Translator:
    """A model in memory. A prefix tells T5 its direction, and a Marian model with several targets which to take."""

    def __init__(self, ref: ModelRef, settings: TranslationSettings, device: str) -> None:
        self.name = ref.name
        model_type = json.loads((local_folder(ref) / "config.json").read_bytes()).get("model_type", "")
        self.is_t5 = model_type in ("t5", "mt5", "umt5")
        if self.is_t5 and not set(settings.pivots) <= T5_LANGUAGES.keys():
            raise InputError(f"With a T5 model, translation.pivot takes {', '.join(list(T5_LANGUAGES)[1:])}.")
        if not self.is_t5 and model_type != "marian":
            raise InputError(f"{ref.name} is a {model_type!r} model, and translation needs a Marian or T5 one.")
        self._search: BeamSearch
        if settings.engine == "ctranslate2" or (settings.engine == "auto" and device == "cpu"):
            self._search = CTranslate2Search(ref, device, settings.int8)
        else:
            self._search = TransformersSearch(ref, device)
        self.precision = self._search.precision
        vocabulary = self._search.tokenizer.get_vocab()
        self._targets = sorted(token[2:-2] for token in vocabulary if re.fullmatch(r">>\w+<<", token))

    @property
    def has_several_targets(self) -> bool:
        return self.is_t5 or len(self._targets) > 1

    def prefix(self, source: str, target: str) -> str:
        if self.is_t5:
            return f"translate {T5_LANGUAGES[source]} to {T5_LANGUAGES[target]}: "
        for code in (target, _LONG_CODES.get(target)):
            if code in self._targets:
                return f">>{code}<< "
        # A model that translates into English alone needs no token for it.
        if self.has_several_targets and target != "en":
            raise InputError(
                f"{self.name} translates into several languages, and has no token for {target}. Name the two models "
                f"in translation.forward_model and backward_model, and set translation.pivot to one of: "
                f"{', '.join(self._targets)}."
            )
        return ""

    def __call__(self, texts: list[str], source: str, target: str, beams: int) -> list[list[str]]:
        prefix = self.prefix(source, target)
        return self._search([prefix + text for text in texts], beams)


class BackTranslator:
    def __init__(self, forward: Translator, backward: Translator, pivot: str, beams: int) -> None:
        self.forward, self.backward, self._pivot, self._beams = forward, backward, pivot, beams

    def check(self) -> None:
        """Some checkpoints load and then write nonsense."""
        [round_trips] = self.candidates([KNOWN_SENTENCE], attempt=0)
        if not any({"red", "house"} <= set(words(text)) for text in round_trips):
            raise InputError(
                f"{self.forward.name} and {self.backward.name} turned {KNOWN_SENTENCE!r} into {round_trips[:2]}, "
                f"through {self._pivot}. Check translation.forward_model and translation.backward_model."
            )

    def candidates(self, texts: list[str], attempt: int) -> list[list[str]]:
        """Round trips of each text, likeliest first. Each attempt goes through further pivot sentences."""
        first, last = attempt * PIVOTS_PER_ATTEMPT, (attempt + 1) * PIVOTS_PER_ATTEMPT
        # Text in capitals makes translation models invent.
        sources = [tidy(text.capitalize() if text.isupper() else text) for text in texts]
        pivots = []
        for found in self.forward(sources, "en", self._pivot, max(self._beams, last)):
            distinct: dict[str, str] = {}
            for pivot in found:
                distinct.setdefault(wording(pivot), tidy(pivot))
            pivots.append([pivot for key, pivot in distinct.items() if key][first:last])
        unique = list(dict.fromkeys(pivot for group in pivots for pivot in group))
        returned = dict(zip(unique, self.backward(unique, self._pivot, "en", self._beams), strict=True))
        return [_best_first([returned[pivot] for pivot in group]) for group in pivots]


def _best_first(beams_by_pivot: list[list[str]]) -> list[str]:
    """Each pivot sentence's best round trip, then each one's second, and so on."""
    by_rank = chain.from_iterable(zip_longest(*beams_by_pivot))
    return [text[:1].upper() + text[1:] for text in by_rank if text is not None]


def load_back_translators(
    models: Mapping[str, ModelRef], settings: TranslationSettings, device: str
) -> dict[str, BackTranslator]:
    """One for each pivot, each tried on a known sentence. A model that serves several is loaded once."""
    loaded: dict[ModelRef, Translator] = {}
    pivots_served: dict[ModelRef, str] = {}

    def translator(role: str, pivot: str, is_forward: bool) -> Translator:
        ref = models[role]
        if ref not in loaded:
            loaded[ref], pivots_served[ref] = Translator(ref, settings, device), pivot
        # Nothing in a model says which languages it reads, so the way back is left to the known sentence.
        if is_forward and pivots_served[ref] != pivot and not loaded[ref].has_several_targets:
            raise InputError(
                f"{ref.name} cannot translate both {pivots_served[ref]} and {pivot}. "
                "Put {pivot} in translation.forward_model and translation.backward_model."
            )
        return loaded[ref]

    translators = {}
    for route in routes(settings):
        forward = translator(route.forward_role, route.pivot, is_forward=True)
        backward = translator(route.backward_role, route.pivot, is_forward=False)
        translators[route.pivot] = BackTranslator(forward, backward, route.pivot, settings.beams)
        translators[route.pivot].check()
    return translators
