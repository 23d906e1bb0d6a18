from termchat.chat.link import Link
from termchat.core.protocol import PromptAccepted, ReplyFinished, TokenGenerated, Unload
from tests.support.scripted import ScriptedEngine


def test_a_front_rests_only_between_the_tokens_of_a_reply():
    link = Link(ScriptedEngine().start)
    link.frame_s = 60
    request = link.request(Unload, lambda _: None)

    def rest_after(event):
        link.post(event)
        link.pump()
        return link.rest_s

    assert rest_after(PromptAccepted(request, 1, 0)) == 0
    assert rest_after(TokenGenerated(request, "a")) > 30
    assert rest_after(ReplyFinished(request, "stop")) == 0
