"""The words by which people ask for a language. They are matched in lower case.

CLDR has the names of languages. This is only what it lacks. Every pattern runs on a short text.
"""

import re

# How many characters around a name are read, and how many of those before it count as near.
WINDOW = 120
NEAR = 40

# Names of languages

OTHER_NAMES = {
    "ko": "우리말,국문,국어,한역,영한 번역,일한 번역,중한 번역,"
    "조선어,조선말,hangeul,韩国语,韩国话,韓國語,朝鲜语,朝鮮語,بالكوري",
    "ja": "일어,일문,일역,일작,한일 번역,한일번역,영일 번역,후리가나,요미가나,카타카나,히라카나,"
    "가타가나,오십음도,50음도,일본식 이름,"
    "kanji,kana,furigana,nihongo,jlpt,日本话,和訳,ひらがな",
    "zh": "중어,중문,중역,중작,한중 번역,한중번역,북경어,보통화,만다린,대만어,대만말,홍콩말,"
    "mandarin,hanzi,zhuyin,hsk,汉语,漢語,华语,華語,普通话,中国话,中國話",
    "han": "한문,한시,사자성어,고사성어,국한문,천자문,hanja",
    "th": "타이어로",
    "hi": "인도어,인도말,힌두어",
    "ru": "노어,러샤어",
    "ar": "이란어,farsi",
    "hebrew": "이스라엘어,이스라엘말",
    "myanmar": "미얀마어,미얀마말",
    "khmer": "캄보디아어,캄보디아말,cambodian",
    "lao": "라오스어,라오스말,laotian",
    "bengali": "방글라데시어,bengali",
    "sinhala": "스리랑카어,sinhalese",
    "latin": "영문,영작,영역해,영역 부탁,영타,영단어,"
    "한영,미국말,불어,독어,서어,터키어,인니어,타갈로그어,"
    "알파벳,병음,발음기호,발음 기호,eng,pinyin,romaji,romanize,romanise,romanized,"
    "romanization,tagalog,英訳,ローマ字,拼音",
}
# These names are requests in themselves.
REQUEST_NAME = re.compile(r"[영일중]작|영역.*|한영|.*번역|[和英]訳|타이어로")
# Tags that stand in a list, have a region or follow a label, as in `ko, ja`, `zh-CN`, `lang=th`.
_TAG = r"[a-z]{2}(?:[-_](?:[A-Z]{2}|Han[st]))?\b"
TAGS = re.compile(
    rf"\b(?:{_TAG}(?:\s?[,/]\s?{_TAG})+|[a-z]{{2}}[-_](?:[A-Z]{{2}}|Han[st])\b"
    rf"|(?:lang|language|locale)\W{{1,4}}{_TAG})",
    re.ASCII,
)
COUNTRY_TAGS = {"kr": "ko", "jp": "ja", "cn": "zh"}
# These are tags too, but `hi, it` is no list of them.
ENGLISH_WORDS = re.compile(r"(?:\b(?:am|as|be|he|hi|id|is|it|my|no|or|so|to)\b[\s,/]*)+")
# CLDR's names that nearly always mean something else.
COMMON_WORDS = frozenset(("han", "ga", "ewe", "simplified", "traditional", "가어", "dari"))
# A Korean word that only holds a short name, such as 일어나다, 바람이 불어, 한자리 or 제한시간.
OTHER_WORD = re.compile(
    r"(?:일어|불어|독어|노어|중어|서어)(?!로|를|는|랑|와|판|,|\s*(?:번역|공부|회화|버전|단어|문장|표현))"
    r"|(?<=[가-힣])(?:[일불독노중서국]어|[일중국한]문|[일중한]역|[일중]작|한[자시영]|[간번]체"
    r"|영[문작타])|한자[리릿루]|한시(?:적|대|간|에|까지|부터|라도|가 급|름|도| 반)|일문일답"
    r"|중역(?!해)|영문[도을] 모|한영(?!\s?번역)|알파벳\s*순|타이어로(?!\s?(?:번역|답|써|말|뭐))"
)
# For each language that we read: the part of a name that varies, and what may stand there.
INFLECTIONS = {
    "ko": ("(?<=..)어$", ("어", "말", " 말로", " 어로")),
    "zh": ("[语語文]$", ("语", "語", "文")),
    "ru": ("ий$", ("",)),
    "ar": ("^ال", ("ال", "لل")),
    "de": ("$", ("", "e", "en")),
    "tr": ("$", ("", "ye", "ya", "de", "da")),
    # These two call a language by the name of its country.
    "th": ("^", ("ภาษา",)),
    "id": ("^", ("bahasa ",)),
}

# The words around a name

REFUSED_AFTER = re.compile(
    r"(?:\s?(?:문장|단어|표현|글자))?(?:으?로)?[는은를을가이]?\s*(?:절대\s*)?"
    r"(?:[가-힣]{0,5}\s?지\s*[마말않]|말고|금지|빼고|없이|못)"
)
REFUSED_BEFORE = re.compile(
    r"(?:n[o'’]t|never|\bno|avoid|without|instead of|stop)\s(?:\w+\s)?(?:in\s)?$|不要用?$"
)
# A prohibition keeps a script banned, so it takes surer words than a refusal does.
# `일본어를 번역하지 마세요` and `never use Japanese honorifics` want Japanese.
FORBIDDEN_AFTER = re.compile(
    r"(?:\s?(?:등의?|같은)(?:\s(?:외국어|다른 언어))?|\s?(?:문장|단어|표현|글자|문자))?"
    r"(?:으?로)?[는은를을도]?\s*(?:(?:절대로?|일절|전혀)\s*)?"
    r"(?:(?:쓰|섞|넣|섞어\s?쓰|(?:사용|포함|출력|작성|혼용|답변?|대답|응답|말)하)지\s*[마말않]"
    r"|(?:쓰|사용하)면\s?안|(?:(?:사용|출력)[은을]?\s?)?금지)"
)
# Its group is the earlier items of a list.
FORBIDDEN_BEFORE = re.compile(
    r"(?:(?:n[o'’]t|never)\s(?:ever\s)?(?:use|write|output|include|answer|reply|respond|speak)"
    r"(?:\s(?:in|any))?\s|\bavoid(?:\susing)?\s|\bno\s|不要使?用)"
    r"((?:[a-z]++(?:,?\s(?:n?or|and)\s|,\s|/))*+)$"
)
LETTERS_AFTER = re.compile(r"\s(?:n?or|characters?|letters|words|text|script)\b")
LIST_SEPARATOR = re.compile(r"\s?(?:[,/·와과및]|이?[나랑]|하고|또는|혹은|,?\s?\b(?:n?or|and)\b)\s?")
DESCRIBED_AFTER = re.compile(
    r"으?로\s*(?:된|되어|돼\s?있|적힌|적혀|쓰인|쓰여|써진|써\s?있|작성된|쓴|온|왔|받[은았]"
    r"|질문[을이]?\s?(?:해도|하[더면]|받|들어|와)|물어도|물어봐도|묻|말해도|입력[해하되]|문의[해하])"
    r"|で書かれ"
)
DESCRIBED_BEFORE = re.compile(r"\b(?:(?:writes|asks|speaks|is|are|is written) in|from)\s$")
ASKED_AFTER = re.compile(
    r"[)\]'\"]?\s?(?:존댓말|반말|경어|문장|간체자?|번체자?|자|버전)?"
    r"(?:으?로|만|판|\s?(?:번역(?!기|가|투)|답변|응답|버전))|で|に|へ|\sमें"
)
STUDIED_AFTER = re.compile(
    r"[를을가이는]?\s?(?:회화|듣기|말하기|독해|리스닝|스피킹|단어)?[를을]?\s?"
    r"(?:공부|학습|실력|교육|학원|점수|성적|유치원|과외|울렁증|잘\s?하|잘\s?할|배우|배울|외우|암기)"
)
ASKED_BEFORE = re.compile(
    r"(?:\b(?:in|into|to|use|using|speak|en|auf|ins|em|para|al|bằng|sang|dalam|ke|на)\s"
    r"(?:(?:only|plain|simple|simplified|traditional|formal|polite|casual|natural|fluent|the)\s)?"
    r"|language\s?[:=]\s?|언어\s?[:=는]\s?|по-|[用以成为為>→ب]\s?|เป็น)[*\"']*$"
)
ANSWER_BEFORE = re.compile(
    r"\b(?:answer|reply|respond|write|explain|translate|summari[sz]e|speak|talk)"
    r"(?:\s(?:only|always|it|this|that|me|to me|back))?\s(?:in|into|to)\s$|[用以成]$"
)
ONLY_AFTER = re.compile(r",?\s(?:only|please)\b")
LISTED_BEFORE = re.compile(r"(?:\band|\bor|[,/와과랑및])\s?$")
LISTED_AFTER = re.compile(r"\s?(?:[,/와과랑및나]|하고|and\b|or\b)")
# `영어 이메일 써줘`, `an English version`
PRODUCT_AFTER = re.compile(
    r"\s?(?:only\b|please\b|translation|version|예문)"
    r"|[가-힣]*+(?:\s[가-힣0-9]++){0,3}\s(?:써|쓰고|작성|만들)"
)
SENTENCE_END = re.compile(r"[.!?\n]")
# An English question about Korean wants an answer in English.
ABOUT_WORDS = re.compile(
    r"\b(?:say|said|mean|word for|the word|called|pronounc|spell|gramma|honorific|particle|verb"
    r"|tense|fluent|learn|stud[yi]|phrase|greet|count|express|teach|new to|interested|difference"
    r"|want|trying|i can|i am|i'm|i don|how to|my name|known as|written)"
    r"|\b(?:marker|suffix|ending|conjugat|vowel|syllable)"
    # A statement, as in `I got a letter in Korean`.
    r"|^\s*(?:i(?!'d| would| need)|my|we|it|he|she|they|the|this|there)\b"
    # An aside, as in `sushi (a dish; in Japanese: 寿司)`.
    r"|[(\[][^)\]]{16,}$|;\s\w+\s$"
)
QUESTION_AFTER = re.compile(r"[^.!\n]*\?")
# `in Korean culture` asks for no language.
NO_NOUN_AFTER = re.compile(
    r" *(?:$|[^a-z -]|-\s|[a-z]+ing [a-z]|(?:about|on|of|for|with|without|from|in|at|to|as|and|but"
    r"|that|which|how|why|what|the|an?|only|please|language|now|too|instead|even|no|regardless"
    r"|when|unless|if|so|two|three|four|five)\b)"
)

# The words of a whole turn

ANY_LANGUAGE = re.compile(
    r"(?:여러|다양한|각국의?|모든|다른|각|[0-9]\s?(?:개|가지)의?|[세네섯곱덟홉열]\s?(?:개|가지)의?)"
    r"\s?(?:나라\s?)?(?:언어|말|외국어)(?:들로|로)|[0-9]\s?개\s?국어|다국어로|카오모지|kaomoji"
    r"|\b(?:in|into) (?:[0-9]+|several|many|multiple|different|various|three|four|five|ten)"
    r" (?:different )?languages|(?:local|original|native) (?:language|title|script)"
    r"|현지\s?(?:어|언어|말)|그 나라 (?:말|언어)|원제|원어(?!민)|원문[을도 ]*(?:알려|보여|적어)"
)
# It ends a language's name that CLDR lacks, or that is misspelled.
SOME_TARGET = re.compile(r"(?<![단용언제])어로\s?(?:번역|옮겨|통역)")
TRANSLATES = re.compile(
    r"번역(?!기|가|투)|통역(?![사가관기])|translat|翻[译譯訳]|訳して|перев[ео]д"
)
# Instructions about language that leave room for the user's own.
MIRRORS = re.compile(
    r"(?:user'?s?|customer'?s?|same|their|that) language|language (?:of|that|the user)"
    r"|(?:사용자|고객|질문|같은|동일한|해당)[가-힣 ]{0,8}언어"
)
UNCONDITIONAL = re.compile(r"regardless|no matter|whatever|상관\s?없이|관계\s?없이|무관하게")
HAS_EXCEPTION = re.compile(r"unless|by default|\bif the user|otherwise|기본적으로|기본 언어")
# A request for what is in Latin letters whatever the language, such as bare code or a label.
LATIN_PRODUCT = re.compile(
    r"(?:쿼리|코드|명령어|정규식|수식|json|sql|yaml|csv|url|라벨|레이블|태그)(?:으?로)?만"
    r"|설명 ?없이"
    r"|[a-z]['\"]? ?중(?:에서)? 하나|(?:output|return) only|only (?:output|return)|exactly one of"
    r"|변수 ?명|함수 ?명|커밋 메시지|프롬프트[를 ]*(?:써|작성|만들)|복수형|과거형|스펠링|철자"
    r"|(?:미국|영국|호주|해외|외국)[가-힣 ]{0,10} 보낼"
)
# A request for a language that holds for later turns too.
STANDING = re.compile(r"answer|reply|respond|speak|talk|from now|always|앞으로|이제부터|답|대화")
# Requests that want the language of a passage. The first kind also holds for a fenced one.
WORKS_IN_PROSE = re.compile(
    r"답장|회신|답신|답글|답메일|대댓글|교정|첨삭|퇴고|윤문|이어서|이어\s?[써쓰가]"
    r"|뒷\s?(?:이야기|부분|내용)|다음 (?:문단|문장|내용|이야기)[을를]? ?(?:써|작성)"
    r"|같은 언어|그 언어|자연스[럽러]|어색|공손|정중|맞춤법|뭐라고? (?:답|대답|보내)"
    r"|re(?:ply|spond) to|proofread|same language"
)
WORKS_IN_PASSAGE = re.compile(
    r"고쳐|고치|수정|다듬|문법|틀린|오타|오탈자|계속|완성|바꿔|다시 써|줄여|늘려|빈칸|채워|비슷한"
    r"|\b(?:correct|fix|rewrite|continue|polish|edit)\b"
)
ANSWERS = re.compile(r"답\s?(?:좀|해|하|을|변|써)|풀어")
CITES_SOURCE = re.compile(r"참고|참조|바탕|근거|기반|토대|문서|자료|검색 ?결과|context")
WANTS_ORIGINAL = re.compile(
    r"원문|원어|원래 (?:표기|언어)|그대로|인용|발췌|병기|original|verbatim|quot|as (?:is|written)"
)
# A question about a foreign word, whose answer needs more of its language than the word itself.
STUDIES_WORD = re.compile(
    r"발음|읽[어는니나으을]|독음|훈독|음독|차이|문법|예문|활용|반대말|반의어|유의어|동의어|어원"
    r"|부수|획순|획수|표현|단어|뉘앙스|과거형|존댓말|경어"
)

# What shows that words are an instruction, and not its source

KOREAN_POINTER = re.compile(
    r"요약|번역|해석|정리|추출|분석|분류|핵심|뜻|의미|무슨|뭔|뭐라|이거|이게|이건|에러|오류|왜 ?이"
    r"|한국어로|한글로|참고|바탕"
    r"|(?:다음|아래|위|이)의? ?(?:글|문|내용|메일|기사|자료|리뷰|코드|조항|계약|텍스트|공지)"
)
# A first line that is wholly a Korean command.
KOREAN_OPENING = re.compile(r"\s*+[가-힣0-9 ,.]{1,120}(?:줘|줄래|세요|시오|부탁\w*)[.:?! ]*+\n")
# A Korean question that follows English and points back at it.
KOREAN_CLOSING = re.compile(r"[.!?\"”']\s+(?:이거|이게|이건|위|무슨|뭔|먼|해석)[^a-z]*$")
ENGLISH_POINTER = re.compile(r"\b(?:this|following|mean|translate|reply|respond|answer)")
# Words that carry on a conversation in any language.
ACKNOWLEDGES = re.compile(r"\W*+(?:ok|okay|yes|no|yep|thx|thanks|go|next|more|continue)\W*$")
PROGRAM_ERROR = re.compile(
    r"\s*+(?:traceback \(|[\w.$\[]{0,80}(?:error|exception|fatal|panic)[:\]])"
)
KOREAN_REQUEST = re.compile(
    r"(?:[줘줭쥬죠까니냐나야래봐라자요오임음함셈좀]|부탁|바람|바랍니다|합니다|줄래|는지|인가|은가)"
    r"(?![가-힣])|[해돼지어데가뭐은는이란써와워려다] ?\?"
)
KOREAN_COMMAND = re.compile(r"세요|시오|[해하]라|할 것|[너넌]\s?는|당신은|해줘|야 합니다")
FOREIGN_POINTER = re.compile(
    r"翻[译譯訳]|意思|总结|總結|解释|解釋|这句|這句|下面|这段|這段|怎么[说读]|訳して|意味|要約"
    r"|この[文言]|перев[ео]д|значит|означает|แปล|ترجم|अनुवाद"
)
FOREIGN_REQUEST = re.compile(
    r"(?<![申要邀])[请請](?![求負願])|[吗嗎呢？؟]|什[么麼]|怎[么麼]|ください|教えて|ですか|ますか"
    r"|って|[^\x00-\x7f가-힣]\?|пожалуйста|скажи|объясни"
)
FOREIGN_COMMAND = re.compile(r"回答|回复|答えて|回答して|отвеча")
# A line that opens as an English instruction or question does.
ENGLISH_REQUEST = re.compile(
    r"(?:^|[.!?\n\"”]\s*)(?:please|what|how|why|who|when|where|which|can|could|would|is|are|do|does"
    r"|explain|summari[sz]e|translate|write|tell|give|describe|list|help|reply|respond|answer|fix"
    r"|check|classify|extract|rewrite|correct|make|find|analy[sz]e|i)(?:'s|'m|:)?\s+[a-z'\"가-힣]"
)
ENGLISH_GRAMMAR = re.compile(
    r"(?<![a-z])(?:the|please|near|is|are|of|in|for|to|with|about|and|my|a)(?: [a-z가-힣]|[.?!]?$)"
)
# Four Latin words in a row are a phrase, and no longer a term.
LATIN_PHRASE = re.compile(r"(?<![a-zà-ɏ])(?:[a-zà-ɏ'’]{1,30}+[,:]? ){3}[a-zà-ɏ]")
# Latin words that lead in what follows, as `Résume ce texte :` does. A mere label is left out.
LATIN_LEAD = re.compile(
    r"\W*+(?!(?:context|documents?|text|passage|question|source)\W*[:\n])"
    r"[a-zà-ɏ][a-zà-ɏ'’ ,-]*+[:?\n]"
)
