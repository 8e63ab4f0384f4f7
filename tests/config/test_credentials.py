import pytest

TABLE = '[routes.twilio.credentials]\naccount = "ACtest"\n'
OWN = TABLE + 'token = "hunter2"\n'
SNS = '[routes.sns]\nvendor = "sns"\n'


@pytest.mark.parametrize(
    ("content", "place", "cause"),
    [
        (TABLE, "routes.twilio.credentials", "takes account + token"),
        (OWN + 'key = "hunter2"', "routes.twilio.credentials", "takes account + token"),
        (OWN + 'token_file = "a"', "routes.twilio.credentials", "not both"),
        (TABLE + 'tokn = "hunter2"', "routes.twilio.credentials.tokn", 'mean "token"'),
        (TABLE + 'auth_token = "hunter2"', "routes.twilio.credentials.auth_token", "unknown key"),
        (TABLE + 'token = "${UNSET}"', "routes.twilio.credentials.token", "UNSET is not set"),
        ('credentials = "hunter2"', "routes.twilio.credentials", "must be a table"),
        (SNS, "routes.sns.credentials.region", "AWS_REGION"),
        (SNS + 'credentials.region = "a.example/"', "routes.sns.credentials.region", "eu-west-1"),
        (
            SNS + 'credentials = {region = "us-east-1", secret_key = "hunter2"}',
            "routes.sns.credentials",
            "access_key + secret_key",
        ),
        (OWN + '[server]\nlisten = "0.0.0.0:1"', "server.listen", "Set server.token"),
        ('listen = "[::]:1"\n' + OWN, "routes.twilio.listen", "Set server.token"),
        (
            SNS + 'credentials.region = "us-east-1"\n[server]\nlisten = "gate:1"',
            "server.listen",
            "credentials of sns",
        ),
        ("tls = true", "routes.twilio.tls", "Set listen"),
        ("listen = 8481", "routes.twilio.listen", "server.admin has port 8481"),
        ('listen = "0.0.0.0:8480"', "routes.twilio.listen", "server.listen has port 8480"),
        ('[server]\nadmin = "localhost:8480"', "server.admin", "server.listen has port 8480"),
    ],
)
def test_a_mistake_is_named_without_the_secret(problems, content, place, cause):
    (line,) = problems(content)
    assert line.startswith(f"{place}: ")
    assert cause in line
    assert "hunter2" not in line


@pytest.mark.parametrize(
    "content",
    [
        OWN + '[server]\nlisten = "0.0.0.0:1"\ntoken = "hunter2"',
        OWN + '[routes.fcm]\nvendor = "fcm"\nlisten = "0.0.0.0:1"',
        'listen = "[::1]:8480"\ntls = true\n' + OWN,
        "listen = 0\n" + OWN + "[server]\nlisten = 0\nadmin = 0",
    ],
)
def test_safe_listeners_load_and_show_no_secret(load, content):
    settings = load(content)
    assert settings.routes["twilio"].credentials.token.value == "hunter2"
    assert "hunter2" not in repr(settings)


@pytest.mark.parametrize(
    ("table", "environ"),
    [
        ('credentials.region = "eu-west-1"', {"AWS_REGION": "us-east-1"}),
        ("", {"AWS_REGION": "eu-west-1", "AWS_DEFAULT_REGION": "us-east-1"}),
        ("", {"AWS_DEFAULT_REGION": "eu-west-1"}),
    ],
)
def test_the_region_picks_the_upstream(load, table, environ):
    routes = load(SNS + table, **environ).routes
    assert routes["sns"].upstream == "https://sns.eu-west-1.amazonaws.com"
    assert routes["sns"].credentials.region == "eu-west-1"
    assert routes["twilio"].credentials is None


def test_the_placeholder_follows_the_source_and_not_its_content(load, tmp_path):
    def placeholder(line, **environ):
        return load(TABLE + line, **environ).routes["twilio"].credentials.placeholder

    assert placeholder('token_file = "./a"') == placeholder(f"token_file = '{tmp_path}/a'")
    assert placeholder('token = "${A}"', A="old") == placeholder('token = "${A}"', A="new")
    lines = [f'{key} = "{value}"' for key in ("token", "token_file") for value in "ab"]
    lines += ['token = "${A}"', 'token = "${B}"']
    assert len({placeholder(line, A="a", B="a") for line in lines}) == len(lines)
