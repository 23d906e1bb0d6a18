"""Tells from a question's words what it is after."""

import re
from functools import cache

from termchat.retrieval.terms import Word, folded, words_of

# Documents seldom hold the words that make a question, so these would pass for rare ones.
_FUNCTION_WORDS = """
    a about after all also am an and any are as at be been but by can could d did do does else for
    from had has have he her here him his how i if in into is it its just ll m many may me more
    much my no not of ok okay on or our please re s say says she should so some t tell than thank
    thanks that the their them then there these they this those to us ve was we were what when
    where which who whom whose why will with would yes you your
    wann warum welche welchem welchen welcher welches wem wen wer wessen wie wieso wo woher wohin
    der das den dem des ein eine einen ist sind und von zu bitte danke viele
    qué cuál cuáles cuándo cuánto cuánta cuántos cuántas cómo dónde quién quiénes por el la los las
    de del en es un una y se gracias
    quel quelle quels quelles quand combien pourquoi où qui quoi le les du est et une merci
    quale quali quando quanto quanti perché chi che il di qual quem onde
    что кто где когда как какой какая какое какие каких каким каком какую почему зачем сколько чем
    ли это в и на с по о спасибо
    ne neden nedir nerede nasıl hangi hangisi kaç kim kimdir mi mu bir ve bu
    τι ποιος ποια ποιο ποιοι ποιες ποιον πότε πού πώς πόσο πόσα πόσοι πόσες γιατί το η ο και είναι
    ما ماذا من متى أين كيف كم لماذا هل أي هو هي في
    क्या कौन कब कहाँ क्यों कैसे कितने कितनी कितना किस किसने किसे का की के है हैं था थी थे में
"""
_UNSPACED_FUNCTION_WORDS = (
    "为什么|為什麼|什么|什麼|怎么|怎麼|多少|如何|哪些|哪个|哪里|请问|谢谢|[谁誰哪吗嗎呢]|ですか|ますか|"
    "ください|무엇|어디|언제|누구|어떻게|อะไร|ใคร|ที่ไหน|เมื่อไหร่|เมื่อไร|เมื่อใด|อย่างไร|ทำไม|เท่าไหร่|เท่าไร"
)
_DOCUMENT = (
    "(?:documents?|docs?|files?|texts?|pdf|papers?|reports?|books?|articles?|manual|logs?|code"
    "|codebase|project|folder|repo|repository|contract|essay|draft|thing|attachment|transcript)"
)
_SUMMARY = rf"""
    \bsummar(?:y|ies|i[sz]e)\b | \bsum\ (?:\w+\ )?up\b | \btl;?dr\b | \bgist\b | \brecap\b
    | \bsynopsis\b | \boverview\b | \boutline\b | \btakeaways\b
    | \b(?:main|key)\ (?:points?|ideas?|themes?|topics?|findings|arguments?|messages?)\b
      (?!\ (?:of|in|behind)\ (?!(?:this|it|these|the\ {_DOCUMENT})\b))
    | \bzusammenfass\w* | \bfasse?\b(?=.*\bzusammen\b) | \buberblick\b | \bworum\ geht
    | \bresum(?:en|ir|elo|eme|o|a|er|ez)\b | ^resume\b | \bun\ resume\b | \bde\ que\ (?:se\ )?trata
    | \briass\w+ | \bsamenvat\w* | \bpodsumuj\w* | \bstreszcz\w* | \bozet\w* | \btom\ tat\b
    | \bперескаж\w* | \bрезюм\w* | \bсуммир\w* | \bкратк\w+\ (?:содерж|излож|перес)\w*
    | \bо\ чем\ (?:эт|ид)\w* | \bπεριληψ\w* | \bσυνοψ\w* | لخص | تلخيص | सारांश | संक्षेप
    | 总结 | 總結 | 摘要 | 概括 | 概述 | 主要内容 | 要約 | まとめ | 요약 | สรุป
"""
_WHAT_ABOUT = rf"""
    \bwhat(?:\ is|'s|\ are)\ (?:this|it|these|(?:th\w+\ )?{_DOCUMENT})(?:\ all)?\ about\b
"""
_WHOLE = rf"""
    {_SUMMARY} | {_WHAT_ABOUT}
    | ^(?:please\ |(?:can|could|would)\ you\ )*(?:review|proofread|critique|audit)\b
    | \b(?:whole|entire)\ {_DOCUMENT}\b | \b(?:list|find|extract|name)\ (?:all|every)\b
    | ^(?:describe|explain|analy[sz]e|translate|what\ is(?:\ in)?|what\ does)
      \ (?:this|it|these|th\w+\ {_DOCUMENT})(?:\ do|\ say)?\W*$
"""
# "What does the summary say about rent?" and "Where is summary() defined?" ask for one place.
_ONE_PLACE = r"(?:where|when|who|which|why|how (?:many|much|do|does|is)|what does the summary)\b"
_SMALL_TALK = rf"{_DOCUMENT}|give|write|make|brief|briefly|short|quick|whole|entire|attached"


def question_words(question: str) -> list[Word]:
    return words_of(re.sub(_UNSPACED_FUNCTION_WORDS, " ", question))


def is_function_word(word: Word) -> bool:
    """Tell whether a word only holds a question together, and says nothing of its topic."""
    return word in _function_words()


def is_about_whole(question: str) -> bool:
    """Tell whether no choice of passages could answer a question, as with a summary or review."""
    text = _normalised(question)
    return not text or bool(re.search(_WHOLE, text, re.X) and not re.match(_ONE_PLACE, text))


def is_plain_summary(question: str) -> bool:
    """Tell whether a question asks for a summary, and says nothing of what to look for."""
    rest, found = re.subn(_SUMMARY, " ", _normalised(question), flags=re.X)
    rest, asked = re.subn(_WHAT_ABOUT, " ", rest, flags=re.X)
    topics = [
        word
        for word in question_words(rest)
        if not (is_function_word(word) or re.fullmatch(_SMALL_TALK, word.term))
    ]
    return not topics and bool(found or asked or not rest)


@cache
def _function_words() -> frozenset[Word]:
    return frozenset(words_of(_FUNCTION_WORDS))


def _normalised(question: str) -> str:
    """Fold a question, keeping only the ends of a long one: the middle is pasted text."""
    text = question if len(question) < 600 else f"{question[:300]} {question[-300:]}"
    return " ".join(folded(text).replace("’", "'").split())
