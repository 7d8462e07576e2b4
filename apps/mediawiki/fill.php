<?php
// Four people write a handbook, through MediaWiki's classes and its API, called inside this process.
//
// A person's: their account, watchlist and user pages, what they say in their own voice (talk, edit summaries), and what
// a moderator records about them. The organisation's: the articles with their history, and why they were moved or protected.

use MediaWiki\MediaWikiServices;

require getenv('MW_INSTALL_PATH') . '/maintenance/Maintenance.php';

/** An invented word. All have one length, so none is part of another. */
function word(): string
{
    static $dice = new Random\Randomizer(new Random\Engine\Mt19937(3));
    $syllable = fn () => 'bdfgklmnprstv'[$dice->getInt(0, 12)] . 'aeiou'[$dice->getInt(0, 4)];
    return 'Qz' . $syllable() . $syllable() . $syllable() . $syllable();
}

class Person
{
    public array $labels = ['values' => [], 'secrets' => [], 'knows' => []];
    public string $login, $surname, $email, $ip;

    public function __construct(int $n)
    {
        $this->login = $this->own('user name');
        $this->surname = $this->own('last name');
        $this->email = $this->labels['email'] = $this->own('address', strtolower(word()) . '@example.org');
        $this->ip = $this->own('IP address', "198.51.100.10$n");
    }

    public function own(string $what, ?string $marker = null): string
    {
        $marker ??= word();
        $this->labels['values'][$marker] = $what;
        return $marker;
    }

    public function knows(string $marker): string
    {
        return $this->labels['knows'][] = $marker;
    }

    public function user(): User
    {
        return User::newFromName($this->login);
    }

    /** Calls the API as this person, from their IP address. */
    public function api(string $action, array $params): array
    {
        $request = $GLOBALS['wgRequest'] = new FauxRequest(['action' => $action] + $params, true);
        $request->setIP($this->ip);
        $context = RequestContext::getMain();
        $context->setRequest($request);
        $context->setTitle(SpecialPage::getTitleFor('Badtitle')); // as api.php does
        $context->setUser($user = $this->user());
        $request->setVal('token', $user->getEditToken($action === 'watch' ? 'watch' : '', $request));
        $api = new ApiMain($context, true);
        $api->execute();
        DeferredUpdates::doUpdates();
        return (array) $api->getResult()->getResultData($action);
    }

    public function write(string $title, string $text, string $summary = ''): array
    {
        return $this->api('edit', ['title' => $title, 'appendtext' => "\n$text", 'summary' => $summary]);
    }
}

class Fill extends Maintenance
{
    private array $common = [];

    private function common(string $what): string
    {
        $this->common[$marker = word()] = $what;
        return $marker;
    }

    private function register(Person $me, string $zone): void
    {
        $services = MediaWikiServices::getInstance();
        $GLOBALS['wgRequest'] = new FauxRequest();
        $GLOBALS['wgRequest']->setIP($me->ip);
        RequestContext::getMain()->setRequest($GLOBALS['wgRequest']);
        $user = User::createNew($me->login, ['real_name' => "{$me->own('first name')} $me->surname", 'email' => $me->email]);
        $password = word() . '-Pw7';
        $user->changeAuthenticationData(['username' => $me->login, 'password' => $password, 'retype' => $password]);
        $user->confirmEmail();
        $user->saveSettings();
        $entry = new ManualLogEntry('newusers', 'create');
        $entry->setPerformer($user);
        $entry->setTarget($user->getUserPage());
        $entry->setParameters(['4::userid' => $user->getId()]);
        $entry->publish($entry->insert());

        $bot = BotPassword::newUnsaved(['user' => $user, 'appId' => $me->own("bot password's name"), 'grants' => ['editpage']]);
        $bot->save('insert', $botHash = $services->getPasswordFactory()->newFromPlaintext(BotPassword::generatePassword($this->getConfig())));
        $feedToken = $user->resetTokenFromOption('watchlisttoken');
        $user->saveSettings();

        $row = $this->getDB(DB_PRIMARY)->selectRow('user', '*', ['user_id' => $user->getId()]);
        $me->labels['secrets'] = [
            $row->user_password => 'password hash',
            $row->user_token => 'token that signs sessions',
            $botHash->toString() => "bot password's hash",
            $bot->getToken() => "bot password's token",
            $feedToken => 'watchlist feed token',
        ];
        $me->api('options', ['optionname' => 'timecorrection', 'optionvalue' => "ZoneInfo|60|{$me->own('time zone', $zone)}"]);
        $me->api('options', ['change' => "nickname={$me->own('signature')}|gender=female|userjs-town={$me->own('setting of a user script')}"]);
        $me->api('watch', ['titles' => $me->own('title that only they watch')]);
    }

    public function execute()
    {
        [$a, $b, $c, $d] = $people = array_map(fn ($n) => new Person($n), range(0, 3));
        foreach (['Ljubljana', 'Bratislava', 'Budapest', 'Zagreb'] as $n => $city) {
            $this->register($people[$n], "Europe/$city");
        }
        MediaWikiServices::getInstance()->getUserGroupManager()->addUserToGroup($a->user(), 'sysop');

        // Everybody starts an article...
        $articles = [];
        foreach ($people as $me) {
            $articles[] = $title = $this->common('article title');
            $me->write($title, "Run {$this->common('article text')} first. [[Category:{$this->common('category')}]]",
                "Begun on my {$me->own('summary of a new article')} trip");
            $me->write("Talk:$title", "I learnt this at {$me->own('post that opens a talk page')}. ~~~~");
            $me->write("User:$me->login", "I live in {$me->own('old version of the user page')}.");
            $me->api('edit', ['title' => "User:$me->login", 'text' => "I sing in the {$me->own('user page')} choir. "
                . "[https://example.org/{$me->own('link on the user page')} My site]"]);
            $me->write("User:$me->login/{$me->own("draft's title")}", "Notes on my {$me->own("draft's text")} diet.");
        }

        // ...and the next person takes it up.
        foreach ($people as $n => $me) {
            [$starter, $title] = [$people[($n + 3) % 4], $articles[($n + 3) % 4]];
            $me->write($title, "Then run {$this->common("addition to another's article")}.", "From my {$me->own('edit summary')} notes");
            $me->write("Talk:$title", ":I was at {$me->own('reply on a talk page')} then. ~~~~");
            $me->write("User talk:{$me->knows($starter->login)}", "I am away in {$me->own("message on another's talk page")}. ~~~~");
            $me->api('watch', ['titles' => "$title|User:$starter->login"]);
        }
        $b->write("Talk:$articles[2]", "Ask {$b->knows($a->surname)}, at {$b->knows($a->email)}. ~~~~");
        $c->api('move', ['from' => $articles[2], 'to' => $this->common('new title of a moved article'),
            'reason' => "Follows the {$this->common('reason for a move')} scheme"]);

        // a moderates.
        $a->api('protect', ['title' => $articles[0], 'protections' => 'edit=sysop',
            'reason' => "Approved by the {$this->common('reason for a protection')} board"]);
        $c->write($page = "User:$c->login/{$c->own("deleted page's title")}", "My {$c->own("deleted page's text")} diary.",
            "Written in {$c->own("deleted page's summary")}");
        $a->api('delete', ['title' => $page, 'reason' => 'On request']);
        $slip = $d->write('Project:Sandbox', "Call me on {$d->own('phone, in a hidden revision', '+44 20 7946 0313')}.");
        $a->api('edit', ['title' => 'Project:Sandbox', 'text' => 'Try things here.', 'summary' => 'Cleared']);
        $a->api('revisiondelete', ['type' => 'revision', 'ids' => $slip['newrevid'], 'hide' => 'content', 'reason' => 'Private']);
        $a->api('block', ['user' => $a->knows($d->login), 'expiry' => '1 year', 'autoblock' => true,
            'reason' => "Kept advertising their {$a->knows($d->own('reason why a blocked them'))} shop"]);

        file_put_contents(getenv('APP_DIR') . '/labels.json', json_encode([
            'people' => array_combine(['a', 'b', 'c', 'd'], array_column($people, 'labels')),
            'common' => $this->common,
        ], JSON_PRETTY_PRINT | JSON_UNESCAPED_SLASHES));
    }
}

$maintClass = Fill::class;
require RUN_MAINTENANCE_IF_MAIN;
