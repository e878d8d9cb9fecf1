"""The tokenizer for BM25 and the hash embedder, and lists of words that carry little meaning."""

import re
import unicodedata
from functools import lru_cache

from py_rust_stemmers import SnowballStemmer  # type: ignore[import-untyped]

_ACCENTS = re.compile("[\u0300-\u036f]")
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"([{_UNSPACED}]+)|([^\W_{_UNSPACED}]+)")
_STOP_WORDS_TEXT = """
    a about after again all also am an and any are as at be because been before being between both
    but by can could d did do does doing don down during each few for from had has have having he
    her here hers him his how i if in into is it its just ll m many may me might more most much
    must my no nor not of off on once only or other our ours out over own please re s same shall
    she should so some such t than that the their theirs them then there these they this those
    through to too under until up us ve very was we were what when where which while who whom
    whose why will with would you your yours
"""
_STOP_WORDS = frozenset(_STOP_WORDS_TEXT.split())
# The next two lists are used only to judge relevance. These words frame a request on any subject.
_FRAMING_TEXT = """
    actually advise answer anybody anyone anything aren ask brief briefly come compose couldn day
    define describe detail didn doesn draft else everything exactly example explain find get give go
    gone got happen hello help hey hi hour idea info information isn kind kindly know let like list
    long look lot made make mean mention minute month need new now ok okay one paragraph provide
    question quick quickly really remind reply respond said say see sentence short shouldn show
    simple somebody someone something sorry suggest summarise summarize summary sure take tell thank
    thanks thing think time today told tomorrow try two use want wasn way week won word wouldn write
    wrote year yes yesterday
"""
# These can be a subject, but unrelated texts often share them.
_COMMON_TEXT = """
    able accept across act action activity add address adult afternoon age ago agree ahead air allow
    almost alone along already although always among amount animal another apart appear apple apply
    area arm around arrive art article attack attention autumn available average avoid away baby
    back bad bag ball bank bar base basic beach bear beat beautiful became become bed beer began
    begin behind believe below benefit best better beyond big bike bird birthday bit black block
    blood blue board boat body boil book born bottle bottom bought box boy brain bread break
    breakfast bridge bright bring broke broken brother brought brown build built burn bus business
    busy buy cake call came capital car card care carry case cat catch cause center central centre
    century certain chair chance change character cheap check cheese chicken child children choice
    choose church city class clean clear climb clock close clothes club code coffee cold college
    color colour common community company compare complete computer condition consider contain
    continue control convert cook cool copy corner correct cost count country couple course cover
    create cross culture cup current cut daily dance dark data date daughter dead deal death decide
    decision deep degree depend design desk develop die difference different difficult dinner direct
    direction discover discuss distance doctor dog done door double draw dream dress drink drive
    drop dry ear early earth east easy eat edge education effect effort egg eight either empty end
    energy english enjoy enough enter entire equal even evening event ever every everyone exercise
    exist expect expensive experience eye face fact fail fair fall false family famous far farm fast
    father favorite favourite fear feel feet felt field fight figure file fill film final fine
    finger finish fire first fish fit five fix flat floor flower fly follow food foot force foreign
    forest forget form former forward found four free french fresh friend front fruit full fun
    function funny future game garden gave general gift girl given glass goal gold good government
    great green grey ground group grow guess guy hair half hand hang happy hard hat hate head health
    healthy hear heart heat heavy held high hill history hit hold hole home hope horse hot hotel
    house however huge human hundred hurt husband ice image imagine important improve include
    increase inside instead interest international involve issue item job join joke jump keep kept
    key kid kill king kitchen known lady lake land language large largest last late later laugh law
    lay lead leader learn least leave led left leg less lesson letter level lie life lift light
    likely limit line listen little live local locate longer lose loss lost love low lower lunch
    machine main major man manage map mark market marry match material matter meal measure meat meet
    member memory men message method middle mile milk million mind miss mistake model modern moment
    money moon morning mother mountain mouth move movie music name nation national natural nature
    near nearly never news next nice night nine nobody noise none normal north note nothing notice
    number object occur ocean offer office often oil old open opinion option orange order
    organisation organization original outside page paid pain paint pair paper parent park part
    particular party pass past pay peace people per percent percentage perfect perform perhaps
    period person personal phone photo pick picture piece pink place plan plane plant play player
    poem point police political poor popular population position possible post power practice prefer
    prepare present president press pretty prevent price print private probably problem process
    produce product program project proper protect public pull purple purpose push put quality
    quarter quiet quite race rain raise ran range rate rather reach read ready real reason receive
    recent recipe recommend record red reduce refer region relate remain remember remove repeat
    replace report require research rest result return review rich ride right ring rise risk river
    road rock role room round rule run sad safe salt save saw school science sea search season seat
    second seem seen sell send sense sent separate series serious serve service set seven several
    shape share ship shoe shop shot shut sick side sign similar since sing single sister sit site
    situation six size skill skin sky sleep slow small smell smile snow social society soft sold
    solve sometimes son song soon sort sound source south space speak special specific speed spend
    spent sport spring square stage stand standard star start state station stay step still stone
    stop store story straight strange street strong structure student study stuff style subject
    success sugar summer sun support suppose surface sweet swim system table talk tall taste tea
    teach teacher team ten term test text theory third though thought thousand three throw tiny tip
    tired title together tonight took top topic total touch toward town trade train translate travel
    treat tree trip trouble true trust turn twice type understand unit university unless upon useful
    usual usually value various version video view village visit voice wait wake walk wall war warm
    wash watch water wear weather weekend weight welcome well went west wet whether white whole wide
    wife wild win wind window wine winter wish within without woman women wonder wood work world
    worry worse worst worth wrong yellow yet young
"""
_stem = lru_cache(maxsize=100_000)(SnowballStemmer("english").stem_word)
_FRAMING = frozenset(map(_stem, _FRAMING_TEXT.split()))
_COMMON = frozenset(map(_stem, _COMMON_TEXT.split()))


def tokenize(text: str) -> list[str]:
    """Return stems without case or accents. Scripts without spaces give character bigrams."""
    tokens: list[str] = []
    folded = _ACCENTS.sub("", unicodedata.normalize("NFKD", text)).casefold()
    for run, word in _WORD.findall(folded):
        if run:
            tokens += [run[at : at + 2] for at in range(max(1, len(run) - 1))]
        elif word not in _STOP_WORDS:
            tokens.append(_stem(word))
    return tokens


def is_framing(stem: str) -> bool:
    return stem in _FRAMING


def is_common(stem: str) -> bool:
    """Whether a word is common. Small numbers and single letters count too."""
    return stem in _COMMON or (stem.isascii() and len(stem) <= (2 if stem.isdigit() else 1))
