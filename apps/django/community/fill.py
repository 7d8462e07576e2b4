"""Four people use the site. `a` founds the forum; `a` and `b` are its administrators."""

import json
from pathlib import Path

from allauth.account.models import EmailConfirmation
from allauth.mfa.recovery_codes.internal.auth import RecoveryCodes
from allauth.mfa.totp.internal.auth import TOTP, generate_totp_secret
from allauth.socialaccount.models import SocialAccount, SocialApp, SocialToken
from django.contrib.auth.models import Group
from django.core.files.base import ContentFile
from django.db.models import Model
from django.test import Client
from django.urls import reverse
from django_comments.forms import CommentForm
from django_comments.models import Comment
from machina.apps.forum.models import Forum
from machina.apps.forum_conversation.forum_polls.models import TopicPoll
from machina.apps.forum_conversation.models import Post, Topic
from machina.apps.forum_permission.shortcuts import assign_perm

from community.people import Person, word

EMPTY_FORMSETS = {
    f"{formset}-{count}_FORMS": 0
    for formset in ("attachment", "poll")
    for count in ("TOTAL", "INITIAL")
}
common: dict[str, str] = {}


def ours(what: str) -> str:
    marker = word(what).title()
    common[marker] = what
    return marker


def join(p: Person, group: Group) -> None:
    """Signs up, confirms the address, adds another, and logs in on a second device."""
    p.submit("/accounts/signup/", username=p.username, email=p.email, password1=p.password)
    confirmations = EmailConfirmation.objects.filter(email_address__user=p.user)
    p.submit(reverse("account_confirm_email", args=[confirmations.get().key]))
    p.submit("/accounts/email/", action_add="", email=p.value("second address", "{}@example.org"))
    p.secrets |= {each.key: "key of a confirmation link" for each in confirmations.all()}

    user = p.user
    user.first_name, user.last_name = p.name("given name"), p.name("former surname")
    user.is_staff = user.is_superuser = p.key in "ab"
    user.save()
    user.groups.add(group)

    p.device("phone").post("/accounts/login/", {"login": p.email, "password": p.password})
    p.submit("/member/profile/edit/", signature=p.text("signature", "Greetings from {}"))


def secure(p: Person, github: SocialApp) -> None:
    """Takes an API token, a second factor and a linked account."""
    user = p.user
    issued = p.browser.post("/api/token/", {"username": p.username, "password": p.password})
    uid = p.mark(f"73920{ord(p.key)}46", "id at GitHub")
    profile = {
        "id": int(uid),
        "login": p.value("name at GitHub"),
        "email": p.value("address at GitHub", "{}@example.org"),
        "location": p.name("home town"),
    }
    linked = SocialToken.objects.create(
        app=github,
        account=SocialAccount.objects.create(
            user=user, provider="github", uid=uid, extra_data=profile
        ),
        token="gho_" + word(f"{p.key} access"),
        token_secret="ghr_" + word(f"{p.key} refresh"),
    )
    p.secrets |= {
        user.password: "password hash",
        issued.json()["token"]: "API token",
        linked.token: "OAuth access token",
        linked.token_secret: "OAuth refresh token",
        TOTP.activate(user, generate_totp_secret()).instance.data["secret"]: "TOTP secret",
        RecoveryCodes.activate(user).instance.data["seed"]: "seed of the recovery codes",
    }
    p.secrets |= {each.session_key: "session key" for each in user.usersession_set.all()}


def rename(admin: Person, p: Person) -> None:
    user = p.user
    kept = ("username", "first_name", "email", "is_active", "is_staff", "is_superuser")
    admin.submit(
        reverse("admin:auth_user_change", args=[user.pk]),
        **{field: getattr(user, field) for field in kept},
        last_name=p.surname,
        groups=[group.pk for group in user.groups.all()],
        date_joined_0=f"{user.date_joined:%F}",
        date_joined_1=f"{user.date_joined:%T}",
    )


def url(view: str, topic: Topic, *more: int) -> str:
    parts = [topic.forum.slug, topic.forum.pk, topic.slug, topic.pk, *more]
    return reverse(f"forum_conversation:{view}", args=parts)


def start_topic(p: Person, forum: Forum) -> Topic:
    p.submit(
        reverse("forum_conversation:topic_create", args=[forum.slug, forum.pk]),
        subject=p.text("subject of a topic", "My trip to {}"),
        content=p.text("opening post", "I spent a week at the {} hut."),
        enable_signature=True,
        **EMPTY_FORMSETS,
    )
    topic = Topic.objects.get(poster=p.user)
    topic.first_post.attachments.create(
        file=ContentFile(b"A route", p.value("name of an attachment") + ".txt"),
        comment=p.text("caption of an attachment", "My route over the {} pass"),
    )
    return topic


def reply(p: Person, author: Person, topic: Topic, more: str = "") -> None:
    """The form offers the topic's subject, so the reply repeats a word of the author's."""
    p.mention(topic.subject.split()[-1])
    p.browser.get(url("topic", topic))
    p.submit(
        url("post_create", topic),
        subject=f"Re: {topic.subject}",
        content=p.text(f"reply to {author.key}", "I liked {} better. ") + more,
        enable_signature=True,
        **EMPTY_FORMSETS,
    )
    p.submit(reverse("forum_member:topic_subscribe", args=[topic.pk]))


def comment(browser: Client, target: Model, **form: str) -> Comment:
    response = browser.post("/comments/post/", CommentForm(target).initial | form)
    assert response.status_code == 302, response.text
    return Comment.objects.latest("pk")


def main() -> None:
    a, b, c, d = people = [Person(key) for key in "abcd"]
    neighbours = [(a, b), (b, a), (c, a), (d, c)]
    group = Group.objects.create(name=ours("name of a group"))
    github = SocialApp.objects.create(
        provider="github", name="GitHub", client_id=ours("OAuth client id")
    )
    for p in people:
        join(p, group)
    for admin, p in [(b, a), (a, b), (a, c), (b, d)]:
        rename(admin, p)

    a.submit(
        reverse("admin:forum_forum_add"),
        name=ours("name of the forum that a founded"),
        description=f"All about walking in {ours('description of the forum')}",
        type=Forum.FORUM_POST,
    )
    forum = Forum.objects.get()
    assign_perm("can_edit_posts", c.user, forum)
    topics = {p: start_topic(p, forum) for p in people}
    reply(b, a, topics[a], f"Thank you, Ms {b.mention(a.surname)}!")
    reply(c, a, topics[a], f"For a lift, write to {c.mention(d.email)}")
    reply(d, c, topics[c])
    reply(d, b, topics[b])
    reply(a, b, topics[b], f"Ask {a.mention(c.username)} for the map.")

    for moderator, p in [(a, d), (c, a)]:
        post = Post.objects.filter(poster=p.user).latest("pk")
        moderator.submit(
            url("post_update", post.topic, post.pk),
            subject=post.subject,
            content=post.content.raw,
            enable_signature=True,
            **EMPTY_FORMSETS,
            update_reason="Tidied the layout",
        )

    poll = TopicPoll.objects.create(topic=topics[b], question=b.text("poll", "Join me at {}?"))
    options = [poll.options.create(text=text) for text in ("Yes", "No")]
    for p, other in neighbours:
        p.submit(
            reverse("forum_conversation:topic_poll_vote", args=[poll.pk]), options=options[0].pk
        )
        posted = comment(
            p.browser,
            other.user.forum_profile,
            comment=p.text("comment on a profile", "We met at {}."),
            url=p.value("home page", "https://example.org/{}"),
        )
        other.submit(reverse("comments-flag", args=[posted.pk]))
        comment(
            Client(REMOTE_ADDR=p.mark(f"203.0.113.{ord(p.key) + 100}", "IP address as a guest")),
            forum,
            name=p.name("name as a guest"),
            email=p.email,
            comment=p.text("comment as a guest", "I cannot log in from {}."),
        )
        secure(p, github)

    labels = {"people": {p.key: p.labels() for p in people}, "common": common}
    Path("labels.json").write_text(json.dumps(labels, indent=2))
    logins = {
        p.key: {
            "id": p.user.pk,
            "names": [p.username, p.email],
            "password": p.password,
            "token": p.user.auth_token.key,
        }
        for p in (a, b)
    }
    Path("logins.json").write_text(json.dumps(logins))
