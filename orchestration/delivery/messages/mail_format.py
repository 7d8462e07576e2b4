"""Writes a mail, and its addresses as a mail server needs them."""

import re
from dataclasses import dataclass
from email.header import Header
from email.mime.text import MIMEText
from email.policy import compat32
from email.utils import formataddr, formatdate, unquote
from typing import Self

import idna

from orchestration.delivery.messages.sending import OutgoingMessage

# The standard library would take the comma in `Acme, Inc. <a@example.org>` for a second address.
_WITH_NAME = re.compile(r"([^<>\r\n]*)<([^<>]*)>")
_ADDRESS = re.compile(r"([\w.!#$%&'*+/=?^`{|}~-]+)@([^\s@<>,;:()\[\]\\\"]+)")


@dataclass(frozen=True)
class Address:
    name: str
    mailbox: str  # its domain is ASCII; what stands before the @ may not be

    @classmethod
    def parse(cls, text: str) -> Self | None:
        named = _WITH_NAME.fullmatch(text := text.strip())
        name, address = named.groups() if named else ("", text)
        parts = _ADDRESS.fullmatch(address.strip())
        if not parts or not address.isprintable():
            return None
        try:
            # By IDNA 2008. The standard library's 2003 turns straße.example into another domain.
            domain = parts[2] if parts[2].isascii() else idna.encode(parts[2], uts46=True).decode()
        except idna.IDNAError:
            return None
        return cls(unquote(name.strip()), f"{parts[1]}@{domain}")

    @property
    def domain(self) -> str:
        return self.mailbox.rpartition("@")[2]

    def __str__(self) -> str:
        # formataddr quotes or encodes the name, but would refuse a mailbox that is not ASCII.
        name = formataddr((self.name, "")).removesuffix("<>")
        return f"{name}<{self.mailbox}>" if self.name else self.mailbox


def write_mail(message: OutgoingMessage, sender: Address, recipient: Address) -> bytes:
    mail = MIMEText(message.body, "plain", "utf-8")
    # Encoded as a whole, so that nothing in a company's name is read as header syntax.
    mail["Subject"] = Header(message.subject, "utf-8").encode()
    mail["Date"] = formatdate(usegmt=True)
    mail["Message-ID"] = f"<{message.message_id}@{sender.domain}>"
    mail["Auto-Submitted"] = "auto-generated"
    # With SMTPUTF8 an address stands in its header as it is, which MIMEText would not allow.
    addresses = f"From: {sender}\r\nTo: {recipient.mailbox}\r\n"
    as_folded = compat32.clone(linesep="\r\n", max_line_length=0)
    return addresses.encode() + mail.as_bytes(policy=as_folded)
