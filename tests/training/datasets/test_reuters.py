import pytest

from router.training.datasets import reuters
from router.training.datasets.load import load
from tests.support.filing import filed
from tests.support.needs import shared


def story(number, side, text, flag="YES"):
    return (
        f'<REUTERS TOPICS="{flag}" LEWISSPLIT="{side}" NEWID="{number}">\n'
        "<DATE> 2-MAR-1987 09:00:00.50</DATE><TOPICS><D>grain</D></TOPICS>"
        f"<PLACES><D>usa</D></PLACES>{text}</TEXT></REUTERS>\n"
    )


@pytest.fixture
def sgml(tmp_path):
    (tmp_path / "s.sgm").write_text(
        '<!DOCTYPE lewis SYSTEM "lewis.dtd">\n'
        + story(1, "TRAIN", "<TEXT>&#2;<TITLE>A &lt;B></TITLE><BODY>Corn rose.&#3;</BODY>")
        + story(2, "TRAIN", '<TEXT TYPE="BRIEF">******<TITLE>FLASH\n</TITLE>Blah blah blah.')
        + story(3, "TEST", '<TEXT TYPE="UNPROC">&#2;\nLoose text')
        + story(4, "TRAIN", "<TEXT><TITLE>Unindexed</TITLE>", flag="NO")
    )
    return tmp_path / "s.sgm"


def test_every_type_of_story_keeps_its_text(sgml):
    texts = [(each.title, each.body) for each, *_ in reuters.stories(sgml)]
    assert texts == [("A <B>", "Corn rose."), ("FLASH", ""), ("", "Loose text"), ("Unindexed", "")]


def test_test_stories_stay_out_of_training_and_are_counted(sgml):
    assert filed(sgml) == [("A <B>", "grain"), ("FLASH", "grain")]
    assert filed(sgml, split="test") == [("Loose text", "grain")]
    assert load([sgml]).passed_over == {
        "stories in the other split": 1,
        "stories outside ModApte": 1,
    }


@pytest.mark.slow
def test_the_standard_splits_have_their_published_sizes():
    stories = reuters.stories(shared("corpora/reuters21578.tar.gz"))
    assert len(stories) == 21578
    assert [len(side) for side in reuters.modapte(stories)] == [9603, 3299]
    train, test = reuters.r90(stories)
    assert (len(train), len(test)) == (7770, 3019)
    assert len({topic for each in train + test for topic in each.topics}) == 90
