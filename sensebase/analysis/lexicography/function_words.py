"""Words that say nothing of a sense, for text whose POS tags do not tell."""

from sensebase.schema.quoting import literal, literal_list
from sensebase.schema.views import LEMMA

_CLOSED_CLASSES = ("ADP", "AUX", "CCONJ", "DET", "NUM", "PART", "PRON", "PUNCT", "SCONJ", "SYM")

_LISTS = {
    "en": """
        a about above across after again against all almost along already also although always am
        among an and another any anything are around as at be because been before behind being
        below beside between beyond both but by can cannot could did do does down during each
        either else enough even ever every few for from had has have he her here hers herself him
        himself his how however i if in into is it its itself just least less many may me might
        more most much must my myself neither never no nor not nothing now of off often on once one
        only onto or other our ours out over own per quite rather same several shall she should
        since so some something still such than that the thee their them themselves then there
        therefore these they this those thou though three through thus thy till to too toward
        towards two under unless until unto up upon us very was we were what when where whether
        which while who whom whose why will with within without would yet you your yourself
        four five six seven eight nine ten hundred thousand 's 'd 'll 'm 're 've n't ca wo
    """,
    "de": """
        aber alle als also am an auch auf aus bei beim bis da dann das dass daß dem den denn der
        des die dies diese dieser doch du durch ein eine einem einen einer eines er es für gegen
        haben hat ich ihm ihn ihr im in ins ist jeder kein können man mein mit müssen nach nicht
        noch nur ob oder ohne schon sehr sein seine sich sie sind so sollen um und uns unter vom
        von vor war was welcher wenn wer werden wie wir wird wollen zu zum zur zwischen über
    """,
    "es": """
        a al algo aquel como con cuando de del desde donde el ella en entre era es ese estar este
        ha haber hasta la las le les lo los me mi muy más ni no nos o otro para pero por porque que
        se ser si sin sobre su sus también te todo tu un una uno y ya yo él
    """,
    "fr": """
        a au aussi aux avec avoir c' ce cela ces cette comme d' dans de des dont du elle en entre
        est et il ils j' je l' la le les leur lui mais me mon n' ne nous on ou où par pas plus pour
        qu' que qui s' sa sans se ses si son sont sous sur tout très tu un une vous y à être
    """,
}

# SQL over the columns of `tokens`. Text of no stated language is taken for English.
IS_FUNCTION_WORD = (
    f"(coalesce(pos IN {literal_list(_CLOSED_CLASSES)}, false)"
    r" OR NOT regexp_matches(form, '\pL') OR regexp_full_match(form, '[\x00-\x7f]\.?')"
    " OR CASE split_part(coalesce(language, 'en'), '-', 1)"
    + "".join(
        f" WHEN {literal(language)} THEN {LEMMA} IN {literal_list(words.split())}"
        for language, words in _LISTS.items()
    )
    + " ELSE false END)"
)
