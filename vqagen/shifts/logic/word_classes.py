"""The parts of speech that a word can have. Many have several, and the grammar tries them all."""

from vqagen.core.lexicon import frequency, lemmas, singular, verb_forms


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


ARTICLES = _words("a an")
POSSESSIVES = _words("his her its their")
DEMONSTRATIVES = _words("this that these those")
DEFINITE = POSSESSIVES | DEMONSTRATIVES | {"the"}
NUMBERS = _words("one two three four five six seven eight nine ten")
QUANTIFIERS = _words("all both each every some any many several more most other another")
SUBJECT_PRONOUNS = _words("it he she they someone anyone somebody anybody everyone something anything")
OBJECT_PRONOUNS = _words(
    "it him her them this that these those someone anyone something anything himself herself itself themselves"
)
PREPOSITIONS = _words(
    "about above across against along among around as at atop behind below beneath beside between by down during for "
    "from in inside into like near of off on onto out outside over past than through to toward towards under "
    "underneath up with within without"
)
# These can end a sentence: "the light is on".
PARTICLES = _words(
    "on off up down out over inside outside indoors outdoors here away together nearby around upstairs downstairs "
    "overhead underwater today now apart home forward backwards sideways left right"
)
DEGREES = _words("very too so quite rather well more most about")
SHADES = _words("light dark bright pale golden navy")
_OTHER_SMALL_WORDS = _words("be been being have having there you we i me us my your our half such enough next upside")
_SMALL_WORDS = (
    ARTICLES | DEFINITE | QUANTIFIERS | SUBJECT_PRONOUNS | OBJECT_PRONOUNS | PREPOSITIONS | DEGREES | _OTHER_SMALL_WORDS
)

# The dictionary takes most words in -ing for nouns. In questions about photos, these are the ones that are.
_NOUNS_IN_ING = _words(
    "awning bedding building ceiling clothing crossing drawing dressing evening fencing filling flooring frosting "
    "gathering icing lighting meeting molding morning opening painting railing setting siding topping wedding writing"
)
_MORE_NOUNS = _words("top bottom remote left inside outside")
_ONLY_ADJECTIVES = _words(
    "visible good bad full busy safe real old new wet hard high clear warm ready empty dead edible"
)
_NO_ADJECTIVES = _words("animal plane adult country cross kid fruit city side head giant mobile material subject")
_SAME_IN_THE_PLURAL = _words("sheep deer fish aircraft bison moose zebra fruit couple police")
_ALWAYS_PLURAL = _words("people cattle clothes pants shorts jeans scissors sunglasses goggles")


def _is_unlisted(word: str) -> bool:
    """A real word that the smaller dictionary lacks, such as "frisbee"."""
    return not lemmas(word) and word not in _SMALL_WORDS and (bool(frequency(word)) or word in ("tv", "wii"))


def is_gerund(word: str) -> bool:
    verbs = lemmas(word).get("VERB", ())
    return word.endswith("ing") and (any(verb != word for verb in verbs) or _is_unlisted(word))


def is_participle(word: str) -> bool:
    is_listed = any(word in verb_forms(verb, "VBN") for verb in lemmas(word).get("VERB", ()))
    return is_listed or (word.endswith("ed") and _is_unlisted(word))


def is_verb(word: str) -> bool:
    """In its plain form."""
    return word in ("like", "have") or (word not in _SMALL_WORDS and word in lemmas(word).get("VERB", ()))


def is_adjective(word: str) -> bool:
    if word in _SMALL_WORDS or word in _NO_ADJECTIVES:
        return False
    return word in _ONLY_ADJECTIVES or "ADJ" in lemmas(word)


def is_adverb(word: str) -> bool:
    return word.endswith("ly") and set(lemmas(word)) == {"ADV"}


def is_noun(word: str) -> bool:
    if word in _MORE_NOUNS or word in _NOUNS_IN_ING:
        return True
    if word in _SMALL_WORDS or word in _ONLY_ADJECTIVES or word.endswith("'s") or is_gerund(word):
        return False
    last_part = word.rpartition("-")[2]
    return "NOUN" in lemmas(last_part) or (_is_unlisted(word) and not word.endswith(("ed", "ly")))


def is_possessor(word: str) -> bool:
    return word.endswith(("'s", "s'")) and is_noun(word.removesuffix("'s").removesuffix("'"))


def is_plural(noun: str) -> bool | None:
    """None if it can be either."""
    return None if noun in _SAME_IN_THE_PLURAL else noun in _ALWAYS_PLURAL or singular(noun) != noun
