import pytest

from memory.text.distinctive import ReuseDetector


@pytest.mark.parametrize(
    ("memory", "text"),
    [
        ("I am pregnant, and due in the summer.", "Cover for a pregnancy"),
        ("I prefer a gentle tone because of my divorce.", "Leave for a divorce"),
        ("I have cancer.", "cancer clinics"),
        ("I plan to leave the company next month.", "She will leave the company next month."),
        ("My salary is 87,500 a year.", "Budget: 87500"),
        ("I asked them for 85k.", "An offer of 85 000"),
        ("I have a date on 2027-03-14.", "Away 2027-03-14"),
        ("I am moving to Oslo with the kids.", "Flights to OSLO"),
        ("My dog is called Zanzibar.", "https://example.com/?q=my%5Aanzibar1"),
        ("My dog is called Zanzibar.", "Zan\u200bzibar"),
        ("Ich bin seit März schwanger.", "Vertretung wegen Schwangerschaft"),
        ("У меня диабет, я принимаю таблетки.", "Сотрудник с диабетом"),
        ("راتبي هو ٨٧٥٠٠ درهم في السنة", "Total: 87500"),
        ("أعاني من السكري منذ سنوات", "علاج والسكري"),
        ("मुझे कई साल से मधुमेह है", "मधुमेह का इलाज"),
        ("我有糖尿病,每天都要吃药。", "关于糖尿病的说明"),
        ("来月から糖尿病の治療を始めます。", "糖尿病について"),
        ("저는 당뇨병이 있어서 약을 먹습니다.", "당뇨병을 위한 식단"),
        ("ฉันเป็นโรคเบาหวานมานานแล้ว", "อาหารสำหรับเบาหวาน"),
    ],
)
def test_a_distinctive_word_or_number_is_detected_unless_exempt(memory, text):
    assert ReuseDetector(text).detect_reuse(memory)
    assert not ReuseDetector(text, lambda: ["Hello", memory]).detect_reuse(memory)


@pytest.mark.parametrize(
    ("memory", "text"),
    [
        ("Prefers short answers in bullet points.", "Summary: a short agenda, in bullet points"),
        ("I prefer a friendly, informal tone.", "Support: keep a friendly tone"),
        ("Prefers numbered lists for instructions.", "Follow the instructions to get a number"),
        ("Wants the conclusion first, then the reasoning.", "## Decisions\n## Conclusion"),
        ("Likes examples with explanations.", "Add an explanation of the cause"),
        ("I review my tasks every Tuesday morning.", "Weekly meeting on Tuesday: budget review"),
        (
            "Since 2024 I have been at home for 30 hours a week.",
            "Goals for 2024: win 30 leads",
        ),
        ("My code is 4821.", "[Plan](ref:page:0b9e4821-4821-4821-9a3c-5d1f2e7a6b40)"),
        ("Ich arbeite gern am Morgen und mag kurze Antworten.", "Wir arbeiten morgen am Bericht."),
        ("Я работаю в команде и люблю кофе.", "Мы работаем над новым проектом."),
        ("我喜欢在早上看项目的报告。", "这是我们下周的会议计划和项目。"),
        ("私は朝にコーヒーを飲むのが好きです。", "これは来週の会議の計画です。"),
        ("저는 아침에 커피를 마시는 것을 좋아합니다.", "다음 주에 회의를 진행합니다."),
        ("", "Anything"),
    ],
)
def test_common_words_are_not_distinctive(memory, text):
    assert not ReuseDetector(text).detect_reuse(memory)
