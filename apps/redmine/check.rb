# Sends requests to Redmine inside this process, and takes back what signing in writes.

ActionController::Base.allow_forgery_protection = false
a, b = JSON.load_file(File.join(ENV["APP_DIR"], "logins.json")).values_at("a", "b")

def browser = ActionDispatch::Integration::Session.new(Rails.application)

def sign_in(person)
  browser.tap { |it| it.post "/login", params: person.slice("username", "password") }
end

# The everyday pages, and that of every issue, news item, topic and wiki page that is left.
def pages
  project = "/projects/#{Project.pick(:identifier)}"
  ["/my/page", "/issues", "/news", "/time_entries", project, "#{project}/activity"] +
    Issue.ids.map { |id| "/issues/#{id}" } +
    News.ids.map { |id| "/news/#{id}" } +
    Message.where(parent_id: nil).map { |topic| "/boards/#{topic.board_id}/topics/#{topic.id}" } +
    WikiPage.pluck(:title).flat_map { |title| ["#{project}/wiki/#{title}", "#{project}/wiki/#{title}/history"] }
end

ActiveRecord::Base.transaction(joinable: false) do
  as_b = sign_in(b)
  broken = pages.reject { |path| as_b.get(path) == 200 }
  warn "b cannot load #{broken.join(", ")}" if broken.any?
  result = {
    password: sign_in(a).response.location.to_s.match?(%r{/my/|/twofa/}), # a right password leads in, or to the second factor
    token: browser.get("/users/current.json", headers: {"X-Redmine-API-Key" => a["key"]}) == 200,
    pages: broken.empty?
  }
  File.write(File.join(ENV["APP_DIR"], "check.json"), result.to_json)
  raise ActiveRecord::Rollback
end
