import pytest

from trainreel.cli.main import main


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ssh://box/a.reel", "--start"], "do not go with an ssh:// address"),
        (["open", "ssh://-x/a.reel"], "not an address that ssh can use"),
        (["open", "a.reel", "--remote-command", "x"], "goes with an ssh:// address"),
    ],
)
def test_the_command_line_refuses_what_does_not_fit_an_address(arguments, message, capsys):
    assert main(arguments) == 2
    assert message in capsys.readouterr().err
