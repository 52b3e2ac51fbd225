"""The survey's irrelevant questions, which must not fit the photo that they are shown with.

"What color is the wall?" fits most photos, and "Is there a giraffe?" can be asked of any. So a control speaks of "the"
giraffe, or of another thing that few photos have, from a scene of which the photo's own questions give no hint.
"""

import random
import re
from typing import NamedTuple

from vqagen.core.english import content_stems
from vqagen.dataset.schema import Row


class _Scene(NamedTuple):
    things: str
    hints: str
    questions: tuple[str, ...]
    """Ours, for a dataset that has too few about these things. Each takes one of them."""


_ANIMAL = ("What is the {} eating?", "Is the {} lying down?", "Which way is the {} walking?")
_DISH = ("What is on top of the {}?", "Has the {} been cut?", "What is the {} served on?")
_ATHLETE = ("What is the {} wearing?", "Is the {} about to fall?", "What color is the {}'s hair?")
_SCENES = [
    _Scene(
        "giraffe zebra elephant",
        "animal mammal species creature zoo wild habitat safari africa herd baby adult grass tree leaves field fence "
        "graze grazing eat eating trunk tusk tail neck stripe ear leg horse cow sheep bear bird toy statue",
        _ANIMAL,
    ),
    _Scene(
        "pizza",
        "food eat eating meal dish plate table kitchen oven restaurant cook cooking breakfast lunch dinner dessert "
        "snack meat vegetable vegetarian fruit cheese bread sauce topping slice piece healthy drink cup fork knife "
        "box cake donut sandwich hungry sweet calorie holding party",
        _DISH,
    ),
    _Scene(
        "surfer",
        "surf surfing surfboard board water wave sea ocean beach sand wet wetsuit swim swimming sport boat kite",
        _ATHLETE,
    ),
    _Scene(
        "skier snowboarder",
        "ski skiing snowboard snowboarding board snow snowing winter cold season mountain hill slope pole sport "
        "goggles jacket helmet glove jump jumping",
        _ATHLETE,
    ),
    _Scene(
        "toilet bathtub",
        "room bathroom restroom sink tub shower mirror towel tile floor wall paper lid seat clean soap "
        "flush toothbrush",
        ("Is the {} clean?", "What is next to the {}?", "What color is the {}?"),
    ),
    _Scene(
        "airplane helicopter locomotive",
        "plane jet aircraft airline airport runway fly flying sky cloud wing engine propeller pilot vehicle train "
        "track rail station transportation passenger smoke steam kite",
        ("Is the {} moving?", "What is written on the {}?", "What color is the {}?"),
    ),
]


class Control(NamedTuple):
    question: str
    is_built_in: bool


def _scene_of(question: str) -> _Scene | None:
    """The scene whose thing the question takes for granted."""
    named = set(re.findall(r"\b(?:the|this|that|these|those) (\w+?)s?\b", question.lower()))
    return next((scene for scene in _SCENES if named.intersection(scene.things.split())), None)


class Controls:
    def __init__(self, other_questions: list[str], rng: random.Random) -> None:
        found = [(scene, text) for text in dict.fromkeys(other_questions) if (scene := _scene_of(text))]
        things = [(scene, thing) for scene in _SCENES for thing in scene.things.split()]
        ours = [(scene, form.format(thing)) for scene, thing in things for form in scene.questions]
        self._candidates = [(scene, Control(text, False)) for scene, text in rng.sample(found, len(found))]
        self._candidates += [(scene, Control(text, True)) for scene, text in rng.sample(ours, len(ours))]

    def for_photo(self, own: list[Row]) -> Control | None:
        """`own` is the photo's questions. None if they hint at every scene."""
        texts = [row[name] for row in own for name in ("question", "context", "answer")]
        texts += [answer for row in own for answer in row["answers"] or ()]
        known = content_stems(" ".join(filter(None, texts)))
        unlikely = [scene for scene in _SCENES if known.isdisjoint(content_stems(f"{scene.things} {scene.hints}"))]
        for scene, control in self._candidates:
            if scene in unlikely and known.isdisjoint(content_stems(control.question)):
                # It goes last, so that a rater meets it again only when all the others are used up.
                self._candidates.remove((scene, control))
                self._candidates.append((scene, control))
                return control
        return None
