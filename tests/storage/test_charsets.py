from encodings.aliases import aliases

import pytest

from router.storage.text import decode

RUSSIAN = "Курьер привезет посылку завтра утром, пожалуйста, будьте дома."
CHINESE = "会议通知：明天上午九点在三楼会议室开会，请大家准时参加。"
TRADITIONAL = "會議通知：明天上午九點在三樓會議室開會，請大家準時參加。"
JAPANESE = "来月の予算を確認します。出張の日程を決めてください。"
KOREAN = "점심 메뉴 예약 확인 부탁드립니다. 내일 회의가 있습니다."
FRENCH = "Le prélèvement de l’électricité coûte 30 € en février."
POLISH = "Przesyłka została wysłana, dziękujemy za złożenie zamówienia."
SAMPLES = [
    (RUSSIAN, "cp1251"),
    (RUSSIAN, "koi8_r"),
    (RUSSIAN, "cp866"),
    (CHINESE, "gbk"),
    (TRADITIONAL, "big5"),
    (JAPANESE, "shift_jis"),
    (JAPANESE, "euc_jp"),
    (JAPANESE, "iso2022_jp"),
    (KOREAN, "euc_kr"),
    (FRENCH, "cp1252"),
    (POLISH, "cp1250"),
    (POLISH, "iso8859_2"),
    ("Ευχαριστούμε πολύ για την παραγγελία σας.", "cp1253"),
    ("ขอบคุณสำหรับการสั่งซื้อสินค้าของเรา", "cp874"),
    ("שלום, תודה רבה על ההזמנה שלך", "cp1255"),
    ("شكرا على طلبك، سيصل غدا صباحا", "cp1256"),
]


@pytest.mark.parametrize("label", [None, "us-ascii", "iso-8859-1", "utf-8", "unknown-8bit"])
@pytest.mark.parametrize(("text", "codec"), SAMPLES)
def test_a_missing_or_default_label_is_seen_through(text, codec, label):
    if text == POLISH and label == "iso-8859-1":
        label = None  # between Latin charsets, a label stands
    assert decode(text.encode(codec), label) == text


@pytest.mark.parametrize(("text", "codec"), SAMPLES)
def test_a_right_label_stands_and_utf8_beats_it(text, codec):
    assert decode(text.encode(codec), codec) == text
    assert decode(text.upper().encode(codec), codec) == text.upper()
    assert decode(text.encode(), codec) == text


@pytest.mark.parametrize(("text", "codec"), SAMPLES)
@pytest.mark.parametrize("margin", [0, 1, 900])
def test_a_long_text_needs_no_label(text, codec, margin):
    long = "x" * margin + text * 60
    assert decode(long.encode(codec)) == long


@pytest.mark.parametrize(
    ("text", "codec", "label"),
    [
        ("l’été du cœur", "cp1252", "iso-8859-15"),
        (JAPANESE, "shift_jis", "iso-2022-jp"),
        (JAPANESE, "shift_jis", "euc-jp"),
        (JAPANESE, "iso2022_jp", "shift_jis"),
        (FRENCH, "cp1252", "utf-16"),
        (FRENCH, "utf-8", "utf-16"),
        ("plain", "ascii", "utf-16"),
        ("plain", "ascii", "zlib"),
        ("plain words", "ascii", "cp037"),
    ],
)
def test_a_label_that_the_bytes_contradict_gives_way(text, codec, label):
    assert decode(text.encode(codec), label) == text


@pytest.mark.parametrize(
    ("text", "codec", "label"),
    [
        ("똠양꿍", "cp949", "KS_C_5601-1987"),
        ("똠양꿍", "cp949", "euc-kr"),
        ("朱镕基", "gbk", "gb2312"),
        ("朱镕基", "gbk", "x-gbk"),
        ("联通", "gbk", "gb2312"),
        ("①髙橋", "cp932", "x-sjis"),
        ("①髙橋", "cp932", "Windows-31J"),
        ("cœur", "cp1252", "latin1"),
        ("cœur", "iso8859_15", "ISO_8859-15"),
        ("café", "mac_roman", "x-mac-roman"),
        ("שלום", "iso8859_8", "iso-8859-8-i"),
        ("ไทย", "cp874", "windows-874"),
        ("дом", "cp1251", "3Dwindows-1251"),
        ("café", "utf_7", "unicode-1-1-utf-7"),
        ("中文", "hz", "hz-gb-2312"),
        ("안녕", "iso2022_kr", "iso-2022-kr"),
        ("ﾃｽﾄです", "iso2022_jp_ext", "iso-2022-jp"),
        ("会议 通知", "utf_16_be", "UTF-16BE"),
        ("你好\n", "utf_16_le", "utf-16le"),
    ],
)
def test_an_alias_reads_as_its_superset(text, codec, label):
    assert decode(text.encode(codec), label) == text


@pytest.mark.parametrize("codec", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_byte_order_mark_beats_the_label(codec):
    assert decode(f"\ufeff{RUSSIAN}".encode(codec), "iso-8859-2") == RUSSIAN


@pytest.mark.parametrize("codec", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("text", [FRENCH, RUSSIAN])
def test_utf16_needs_no_mark(codec, text):
    assert decode(text.encode(codec)) == text


def test_windows_extras_in_japanese_charsets_are_read():
    assert decode(b"\x1b$B-!|b66\x1b(B ok", "iso-2022-jp") == "①髙橋 ok"
    assert decode(b"\xad\xa1" + "予算".encode("euc_jp"), "euc-jp") == "①予算"


@pytest.mark.parametrize("text", [RUSSIAN, CHINESE, "déjà vu à Genève"])
def test_damage_to_utf8_stays_where_it_is(text):
    assert decode(text.encode() + b"\xe4\xb8", "utf-8").startswith(text)
    assert decode(text.encode() + b" d\xe9sabonner") == f"{text} d\ufffdsabonner"


@pytest.mark.parametrize(("text", "codec"), [(FRENCH, "cp1252"), (RUSSIAN, "latin-1")])
def test_utf8_encoded_twice_is_decoded_twice(text, codec):
    assert decode(text.encode().decode(codec).encode()) == text
    assert decode("été\xa0: «café»".encode()) == "été\xa0: «café»"


def test_one_bad_byte_does_not_overturn_a_label():
    assert decode(CHINESE.encode("gbk") + b"\xff end", "gb2312").startswith(CHINESE)
    assert decode(b"\x98 " + RUSSIAN.encode("cp1251"), "cp1251").endswith(RUSSIAN)


@pytest.mark.parametrize(
    "text",
    ["Não há ações", "Þórður fór á fjörðinn", "Hyvää päivää", "«Größe» 5 m² à 3 €", "è così", "£5"],
)
@pytest.mark.parametrize("label", ["iso-8859-1", None])
def test_western_text_stays_western(text, label):
    assert decode(text.encode("cp1252"), label) == text


def test_a_default_label_in_a_meta_tag_is_seen_through():
    text = f'<meta charset="iso-8859-1">{RUSSIAN}'
    assert decode(text.encode("cp1251"), "iso-8859-1") == text


@pytest.mark.parametrize("data", [b"\x1b.J\x1bNa", b"+2AA-", b"\xff\xfe\0\xd8", b"\xe9\0\x81"])
def test_no_label_makes_it_raise_or_give_half_a_character(data):
    for label in *aliases, "\0", "replacement":
        decode(data, label).encode()
