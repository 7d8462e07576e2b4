# Four people work on one project, through Redmine's models.
#
# A person's: their account, private queries and what they say in their own voice (notes, comments, forum posts, time
# entries, uploads). The organisation's: the work itself (project, issues, news, wiki, shared queries), whoever typed it.
# Redmine's own "delete account" keeps more: it hands the remarks to Anonymous.

ActiveJob::Base.queue_adapter = :inline
ActionMailer::Base.perform_deliveries = false
DICE = Random.new(1)
COMMON = {}

# An invented word. All have one length, so none is part of another.
def word
  "qz" + Array.new(4) { "bdfgklmnprstv"[DICE.rand(13)] + "aeiou"[DICE.rand(5)] }.join
end

def common(what, marker = word.capitalize)
  marker.tap { COMMON[marker] = what }
end

class Person
  attr_reader :user, :password, :labels

  def initialize
    @password = "#{word}-Pw7"
    @labels = {values: {}, secrets: {}, knows: []}
    @user = User.new(login: own("login"), firstname: own("first name", word.capitalize),
                     lastname: own("last name", word.capitalize), mail: own("address", "#{word}@example.org"))
    labels[:email] = user.mail
  end

  def own(what, marker = word) = marker.tap { labels[:values][marker] = what }
  def secret(what, marker) = labels[:secrets][marker] = what
  def knows(marker) = marker.tap { labels[:knows] |= [marker] }

  def act
    User.current = user.reload
    yield self, user
  end
end

Redmine::DefaultData::Loader.load("en")
Setting.rest_api_enabled = "1"
Setting.autologin = "30"
Setting.app_title = "#{common("site title")} tracker"
phone, street, birthday = {"Phone" => "string", "Home address" => "text", "Date of birth" => "date"}.map do |name, format|
  UserCustomField.create!(name: name, field_format: format)
end
reviewer, component = {"Reviewer" => "user", "Component" => "string"}.map do |name, format|
  IssueCustomField.create!(name: name, field_format: format, is_for_all: true, trackers: Tracker.all)
end

people = %w[a b c d].index_with { Person.new }
a, b, c, d = people.values

people.each_value.with_index do |person, n|
  user = person.user
  user.password = person.password
  user.custom_field_values = {
    phone.id => person.own("phone, in a custom field", "+44 20 7946 0#{311 + n}"),
    street.id => "#{12 + n} #{person.own("street, in a custom field", word.capitalize)} Road",
    birthday.id => person.own("date of birth, in a custom field", "198#{n}-04-1#{n}")
  }
  user.save!
  user.password = nil # or every save salts it anew
  user.update_last_login_on!
  User.current = user
  EmailAddress.create!(user: user, address: person.own("second address", "#{word}@example.org"))
  user.pref.update!(time_zone: person.own("time zone", %w[Ljubljana Bratislava Tallinn Zagreb][n]), comments_sorting: "desc")

  unless person == b # check.rb signs in as b again and again, and a one-time code works once
    totp = Redmine::Twofa::Totp.new(user)
    totp.init_pairing!
    totp.confirm_pairing!(ROTP::TOTP.new(user.twofa_totp_key).now) or raise "pairing failed"
    person.secret("TOTP key", user.twofa_totp_key)
    totp.init_backup_codes!.each { |code| person.secret("backup code", code.value) }
  end
  person.secret("password hash", user.hashed_password)
  person.secret("password salt", user.salt)
  person.secret("API key", user.api_key)
  person.secret("feed key", user.atom_key)
  person.secret("session token", user.generate_session_token)
  person.secret("autologin token", user.generate_autologin_token)
end

# a founds the project that everybody works in.
User.current = a.user
project = Project.create!(name: common("project that a founded"), identifier: common("project identifier", word), is_public: false,
                          description: "We build the #{common("project description")} line.", trackers: Tracker.all,
                          enabled_module_names: %w[issue_tracking time_tracking news documents files wiki boards])
manager, developer = Role.givable.first(2)
people.each_value { |person| Member.create!(project: project, principal: person.user, roles: [person == a ? manager : developer]) }
team = Group.create!(lastname: common("group"), users: [a.user, b.user, c.user])
Member.create!(project: project, principal: team, roles: [developer])
project.update!(default_assigned_to: a.user)
version = project.versions.create!(name: common("version"))
category = project.issue_categories.create!(name: common("category that a looks after"), assigned_to: a.user)
board = project.boards.create!(name: common("forum"), description: "General talk")
wiki = project.reload.wiki

# Everybody starts something...
started = people.values.zip([b, c, d, a], [c, d, a, b]).to_h do |person, assignee, watcher|
  person.act do |me, user|
    issue = Issue.create!(project: project, tracker: Tracker.first, author: user, assigned_to: assignee.user,
                          subject: "#{common("issue subject")} export fails", category: category, fixed_version: version,
                          description: "It stops at the #{common("issue description")} step.", watcher_user_ids: [watcher.user.id],
                          custom_field_values: {reviewer.id => watcher.user.id.to_s, component.id => common("issue's custom field")})
    news = News.create!(project: project, author: user, title: "#{common("news title")} is out",
                        description: "It brings #{common("news text")} support.")
    topic = Message.create!(board: board, author: user, subject: "My move to #{me.own("forum subject")}",
                            content: "I work from #{me.own("forum post")} now.")
    page = WikiPage.new(wiki: wiki, title: common("wiki title"))
    page.save_with_content(WikiContent.new(page: page, author: user, text: "To do.",
                                           comments: "Begun on my #{me.own("comment on an old wiki version")} trip")) or raise "wiki"

    query = {project: project, user: user}
    IssueQuery.new(name: "My #{me.own("private query's name")} list", visibility: Query::VISIBILITY_PRIVATE, **query)
              .tap { |mine| mine.add_filter("subject", "~", [me.own("private query's filter")]) }.save!
    IssueQuery.new(name: common("shared query"), visibility: Query::VISIBILITY_PUBLIC, **query)
              .tap { |shared| shared.add_filter("assigned_to_id", "=", [assignee.user.id.to_s]) }.save!
    [person, [issue, news, topic, page]]
  end
end

def note(issue, text, private_notes: false)
  issue = Issue.find(issue.id)
  issue.init_journal(User.current, text).private_notes = private_notes
  yield issue if block_given?
  issue.save!
end

# ...and the next person takes it up.
people.values.zip([d, a, b, c]).each do |person, starter|
  issue, news, topic, page = started[starter]
  person.act do |me, user|
    upload = Attachment.create!(author: user, file: StringIO.new(word), filename: me.own("upload's name", "#{word}.txt"),
                                description: "From my #{me.own("upload's description")} laptop")
    note(issue, "I saw this at home in #{me.own("issue note")}.") { |it| it.attachments << upload }
    note(issue, "I am off sick with #{me.own("private note")}.", private_notes: true)
    note(issue, "") { |it| it.assigned_to = starter.user }
    TimeEntry.create!(issue: issue, project: project, user: user, author: user, hours: 1.5, spent_on: Date.current,
                      activity: TimeEntryActivity.first, comments: "Late, after my #{me.own("time entry")} class")
    Comment.create!(commented: news, author: user, content: "I liked the #{me.own("comment on news")} part.")
    Message.create!(board: board, parent: topic, author: user, subject: "Welcome back",
                    content: "I once lived in #{me.own("reply in another's topic")}.")
    page.content.update!(author: user, text: "Run #{common("wiki text")} first.",
                         comments: "From my #{me.own("comment on a wiki edit")} notes")
    Watcher.create!(watchable: page, user: user)
  end
end

b.act { |me| note(started[c].first, "Ask #{me.knows(a.user.firstname)}, at #{me.knows(a.user.mail)}.") }
a.act do |me, user|
  note(started[c].first, "I talked it over with #{me.knows(d.user.lastname)}.")
  started[d].third.reload.update!(locked: true)
  TimeEntry.create!(project: project, user: c.user, author: user, hours: 8, spent_on: Date.current,
                    activity: TimeEntryActivity.first, comments: "Training in #{c.own("time that a booked for them")}")
  Document.create!(project: project, category: DocumentCategory.first, title: common("document"))
end

def save(name, data) = File.write(File.join(ENV["APP_DIR"], name), JSON.pretty_generate(data))

save "labels.json", people: people.transform_values(&:labels), common: COMMON
save "logins.json", people.transform_values { |it| {username: it.user.login, password: it.password, key: it.user.api_key} }
