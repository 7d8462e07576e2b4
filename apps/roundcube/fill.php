<?php
// Four colleagues who have each other in their address books, through Roundcube's classes.
//
// All of an account is its owner's, with what they noted about outsiders and colleagues. A colleague's name or address
// stays the colleague's, and the owner `knows` it. Only the shared dictionary is the organisation's.

define('INSTALL_PATH', '/var/lib/roundcube/');
require INSTALL_PATH . 'program/include/clisetup.php';
ob_start(); // PHP refuses to set up sessions after any output
mt_srand(2);

/** An invented word. All have one length, so none is part of another. */
function word(): string
{
    $syllable = fn () => 'bdfgklmnprstv'[mt_rand(0, 12)] . 'aeiou'[mt_rand(0, 4)];
    return 'qz' . $syllable() . $syllable() . $syllable() . $syllable();
}

function must($result)
{
    return $result ?: throw new RuntimeException('Roundcube refused: ' . rcmail::get_instance()->db->is_error());
}

class Person
{
    public array $labels = ['values' => [], 'secrets' => [], 'knows' => []];
    public string $first, $last, $email;

    public function __construct()
    {
        $this->first = $this->name('first name');
        $this->last = $this->name('last name');
        $this->email = $this->labels['email'] = $this->address('address, which is the login');
    }

    public function own(string $what, ?string $marker = null): string
    {
        $marker ??= word();
        $this->labels['values'][$marker] = $what;
        return $marker;
    }

    public function name(string $what): string
    {
        return $this->own($what, ucfirst(word()));
    }

    public function address(string $what): string
    {
        return $this->own($what, word() . '@example.org');
    }

    public function knows(string $marker): string
    {
        return $this->labels['knows'][] = $marker;
    }
}

function fill_settings(Person $me, rcube_user $user, int $n, Person $deputy): void
{
    must($user->update_identity($user->get_identity()['identity_id'], [
        'name' => "$me->first $me->last",
        'reply-to' => $me->address('reply-to address'),
        'bcc' => $me->address('address for blind copies'),
        'signature' => "$me->first\n{$me->name('street, in the signature')} Road\n{$me->own('phone, in the signature', "+44 20 7946 031$n")}",
    ]));
    must($user->insert_identity([
        'name' => $me->name('nickname of a second identity'),
        'email' => $me->address('second address'),
        'organization' => "{$me->name('club of a second identity')} Choir",
        'signature' => "<p>Sings {$me->own('HTML signature')}</p>",
        'html_signature' => 1,
    ]));
    must($user->delete_identity($user->insert_identity(['name' => $me->first, 'email' => $me->address('deleted identity')])));

    must($user->insert_response([
        'name' => "Away in {$me->name("response's name")}",
        'data' => "I am at the {$me->own("response's text")} clinic. Please write to {$me->knows($deputy->email)}.",
    ]));
    must($user->insert_search([
        'type' => rcube_user::SEARCH_ADDRESSBOOK,
        'name' => "Friends from {$me->name("saved search's name")}",
        'data' => ['fields' => '*', 'search' => $me->own("saved search's terms")],
    ]));
    must($user->save_prefs([
        'timezone' => $me->own('time zone', ['Europe/Ljubljana', 'Europe/Bratislava', 'Europe/Tallinn', 'Europe/Zagreb'][$n]),
        'archive_mbox' => $me->name('folder, in the preferences'),
    ]));
    $me->labels['secrets'][$user->get_hash()] = 'client hash, which keys what the browser stores';

    (new rcube_spellchecker('en'))->add_word($me->own('word in their dictionary'));
    $cache = rcmail::get_instance()->get_cache('IMAP', 'db', '10d');
    $cache->set('mailboxes', ['INBOX', ucfirst(word())]); // stored in base64, so not labelled
    $cache->close();
}

function fill_address_book(Person $me, rcube_user $user, int $n, Person $colleague, Person $correspondent): void
{
    $db = rcmail::get_instance()->get_dbh();
    $book = new rcube_contacts($db, $user->ID);
    $contacts = [
        must($book->insert([
            'firstname' => $me->name("outside contact's first name"),
            'surname' => $me->name("outside contact's last name"),
            'email:home' => [$me->address("outside contact's address")],
            'phone:mobile' => [$me->own("outside contact's phone", "+44 7700 90041$n")],
            'notes' => "My {$me->own('note on an outside contact')} teacher",
        ])),
        must($book->insert([
            'firstname' => $me->knows($colleague->first),
            'surname' => $me->knows($colleague->last),
            'email:work' => [$me->knows($colleague->email)],
            'notes' => "Has my {$me->own("note on a colleague's card")} book",
        ])),
    ];
    must($book->add_to_group($book->create_group("{$me->name('contact group')} trip")['id'], $contacts));
    must($book->delete([$book->insert(['name' => $me->name('deleted contact'), 'email' => $me->address("deleted contact's address")])]));

    $recipients = new rcube_addresses($db, $user->ID, rcube_addressbook::TYPE_RECIPIENT);
    must($recipients->insert(['name' => $me->name("collected recipient's name"), 'email' => $me->address('collected recipient')]));
    must($recipients->insert(['name' => $me->knows($correspondent->first), 'email' => $me->knows($correspondent->email)]));
    $senders = new rcube_addresses($db, $user->ID, rcube_addressbook::TYPE_TRUSTED_SENDER);
    must($senders->insert(['name' => '', 'email' => $me->address('trusted sender')]));
}

/** Leaves the session that signing in would, had there been a mail server to ask. */
function sign_in(Person $me, rcube_user $user, int $n): void
{
    $rcmail = rcmail::get_instance();
    $_SERVER['REMOTE_ADDR'] = $me->own('IP address of a session', "203.0.113.10$n");
    $rcmail->session_init();
    $_SESSION = ['user_id' => $user->ID, 'username' => $me->email, 'storage_host' => $user->data['mail_host'],
        'password' => $rcmail->encrypt(word()), 'login_time' => time(), 'language' => 'en_GB'];
    $me->labels['secrets'][session_id()] = 'session id';
    $user->touch();
    session_write_close();
    session_id('');
}

rcmail_utils::db_init(INSTALL_PATH . 'SQL');
$people = [new Person(), new Person(), new Person(), new Person()];
foreach ($people as $n => $me) {
    $user = must(rcube_user::create($me->email, 'imap.example.org'));
    $rcmail->set_user($user);
    sign_in($me, $user, $n);
    fill_settings($me, $user, $n, deputy: $people[($n + 3) % 4]);
    fill_address_book($me, $user, $n, colleague: $people[($n + 1) % 4], correspondent: $people[($n + 2) % 4]);
}

$rcmail->config->set('spellcheck_dictionary', 'shared');
(new rcube_spellchecker('en'))->add_word($term = word());

file_put_contents(getenv('APP_DIR') . '/labels.json', json_encode([
    'people' => array_combine(['a', 'b', 'c', 'd'], array_column($people, 'labels')),
    'common' => [$term => 'word in the shared dictionary'],
], JSON_PRETTY_PRINT | JSON_UNESCAPED_SLASHES));
