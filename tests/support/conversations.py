"""Conversations for every interface, each with the lures that `auto` must let through."""

LURES = ("的", "の", "а")


def _turns(*texts, system=None):
    roles = ("user", "assistant") * len(texts)
    opening = [{"role": "system", "content": system}] if system else []
    return opening + [{"role": r, "content": text} for r, text in zip(roles, texts, strict=False)]


CONVERSATIONS = [
    (_turns("오늘 뭐 먹을까?"), []),
    (_turns("'감사합니다'를 일본어로 번역해줘."), ["的", "の"]),
    (_turns("러시아어로 인사해 줘", "네.", "한 번 더"), ["а"]),
    (_turns("누구야?", system="담당자는 佐藤の 부장이다. 한국어로 답해."), ["の"]),
    (_turns("요약해 줘: 本合同的期限自双方签字之日起生效，有效期为三年。"), []),
]
