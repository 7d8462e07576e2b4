"""Four editors run a site. `a` founds the page tree; `a` and `b` are its administrators.

What they publish is work for the organisation. What they say to each other is their own.
"""

import json
from io import BytesIO
from pathlib import Path

from django.contrib.auth.models import Group, User
from django.core.files.base import ContentFile
from django.test import Client
from django.urls import reverse
from PIL import Image as Picture
from wagtail.documents.models import Document
from wagtail.images.models import Image
from wagtail.models import APIToken, Comment, CommentReply, Page, PageSubscription, Site
from wagtail.users.models import UserProfile

from newsroom.models import ArticlePage, FormField, FormPage
from newsroom.people import Person, word

common: dict[str, str] = {}


def ours(what: str) -> str:
    marker = word(what)
    common[marker] = what
    return marker


def picture(name: str) -> ContentFile:
    content = BytesIO()
    Picture.new("RGB", (8, 8)).save(content, "PNG")
    return ContentFile(content.getvalue(), f"{name}.png")


def account(p: Person) -> dict[str, object]:
    form = {
        "username": p.username,
        "email": p.email,
        "first_name": p.given_name,
        "last_name": p.surname,
        "groups": [group.pk for group in Group.objects.all()],
    }
    return form | ({"is_superuser": True} if p.key in "ab" else {})


def hire(admin: Person, p: Person) -> None:
    admin.submit(
        reverse("wagtailusers_users:add"),
        **account(p),
        password1=p.password,
        password2=p.password,
    )


def settle_in(p: Person) -> None:
    p.submit("/admin/login/", username=p.username, password=p.password)
    profile = UserProfile.get_for_user(p.user)
    profile.avatar = picture(p.value("file name of the avatar"))
    profile.save()
    token, _ = APIToken.create_token(user=p.user, name=p.text("name of a token", "Laptop {}"))
    p.secrets |= {
        p.user.password: "password hash",
        p.browser.session.session_key: "session key",
        token.key_hash: "hash of an API token",
    }


def publish(p: Person, parent: Page, page: Page) -> Page:
    page.owner = p.user
    parent.add_child(instance=page)
    page.save_revision(user=p.user, log_action=True).publish(user=p.user)
    return Page.objects.get(pk=page.pk).specific


def write(p: Person, section: Page) -> Page:
    """Publishes an article with a document and a photograph."""
    document = Document.objects.create(
        title=f"Price list {ours(f'title of a document that {p.key} uploaded')}",
        file=ContentFile(b"Prices", ours(f"name of a file that {p.key} uploaded") + ".txt"),
        uploaded_by_user=p.user,
    )
    image = Image.objects.create(
        title=f"The {ours(f'title of a photograph that {p.key} uploaded')} valley",
        file=picture("valley"),
        uploaded_by_user=p.user,
    )
    article = ArticlePage(
        title=f"News from {ours(f'title of an article by {p.key}')}",
        body=f"<p>The {ours(f'text of an article by {p.key}')} hut is open. "
        f'<a linktype="document" id="{document.pk}">Prices</a></p>'
        f'<embed embedtype="image" id="{image.pk}" format="left" alt=""/>',
    )
    return publish(p, section, article)


def discuss(p: Person, author: Person, page: Page, more: str) -> None:
    """`p` comments twice; the author answers one comment and resolves the other."""
    texts = [
        p.text("comment", "I would not call it {}. ") + more,
        p.text("resolved comment", "Is {} spelled right?"),
    ]
    asked, settled = comments = [
        Comment.objects.create(page=page, user=p.user, text=text, contentpath="body")
        for text in texts
    ]
    answer = CommentReply.objects.create(
        comment=asked, user=author.user, text=author.text("reply", "I took it from {}.")
    )
    page = Page.objects.get(pk=page.pk).specific
    revision = page.save_revision(user=p.user, log_action=True)
    for comment in comments:
        comment.revision_created = revision
        comment.save()
        comment.log_create(page_revision=revision, user=p.user)
    answer.log_create(page_revision=revision, user=author.user)
    settled.resolved_by, settled.resolved_at = author.user, revision.created_at
    settled.save()
    settled.log_resolve(page_revision=revision, user=author.user)
    PageSubscription.objects.create(user=p.user, page=page, comment_notifications=True)


def review(p: Person, author: Person, page: Page) -> None:
    """`p` sends the author's draft back once, and then approves it."""
    page = Page.objects.get(pk=page.pk).specific
    page.save_revision(user=author.user, log_action=True)
    state = page.get_workflow().start(page, author.user)
    state.current_task_state.reject(p.user, comment=p.text("rejection", "I miss {} here."))
    state.refresh_from_db()
    state.resume(author.user)
    state.refresh_from_db()
    state.current_task_state.approve(p.user, comment=p.text("approval", "I like the {} part."))


def enquire(p: Person, form: Page) -> None:
    """Fills in the public form, which knows people only by the address that they give."""
    answers = {
        "name": f"{p.name('nickname in a form')} {p.surname}",
        "email": p.email,
        "phone": p.mark(f"+447700900{ord(p.key) + 100}", "phone number in a form"),
        "street": f"12 {p.name('street in a form')} Road",
        "message": p.text("message in a form", "I cannot eat {}."),
    }
    assert Client().post(form.url, answers).status_code == 302


def main() -> None:
    a, b, c, d = people = [Person(key) for key in "abcd"]
    User.objects.create_superuser(
        a.username, a.email, a.password, first_name=a.given_name, last_name=a.surname
    )
    settle_in(a)
    for admin, p in [(a, b), (a, c), (b, d)]:
        hire(admin, p)
        settle_in(p)
    for admin, p in [(b, a), (a, b), (b, c), (a, d)]:
        # The first edit logs the former username for a too, whom nobody hired.
        edit = reverse("wagtailusers_users:edit", args=[p.user.pk])
        admin.submit(edit, **account(p), is_active=True)
        p.username = p.value("username")
        admin.submit(edit, **account(p), is_active=True)

    home = Site.objects.get().root_page
    section = publish(a, home, ArticlePage(title=ours("title of the section that a founded")))
    fields = [
        FormField(label=label, clean_name=label.lower(), field_type="singleline")
        for label in ("Name", "Email", "Phone", "Street", "Message")
    ]
    form = publish(a, section, FormPage(title=ours("title of a form"), form_fields=fields))
    articles = {p: write(p, section) for p in people}

    discuss(b, a, articles[a], f"Over to you, Ms {b.mention(a.surname)}.")
    discuss(a, c, articles[c], f"Check with {a.mention(d.email)} first.")
    discuss(c, d, articles[d], "")
    discuss(d, b, articles[b], "")
    for p, author in [(a, b), (b, c), (c, d), (d, a)]:
        review(p, author, articles[author])
        enquire(p, form)
    a.browser.post(reverse("wagtailadmin_pages:lock", args=[section.pk]))

    labels = {"people": {p.key: p.labels() for p in people}, "common": common}
    Path("labels.json").write_text(json.dumps(labels, indent=2))
