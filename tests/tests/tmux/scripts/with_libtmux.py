"""An ordinary use of libtmux, which prints what it finds."""

import time

import libtmux


def until(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)


server = libtmux.Server(socket_name="one")
print("alive", server.is_alive(), len(server.sessions))
session = server.new_session("work", window_name="editor", start_directory="/usr", x=120, y=40, window_command="cat")
try:
    server.new_session("work")
except libtmux.exc.TmuxSessionExists as error:
    print(error)

window = session.new_window("build", window_shell="PS1='> ' exec sh", environment={"WHO": "world"})
first = window.active_pane
second = first.split(direction=libtmux.constants.PaneDirection.Right, size=30, shell="cat", start_directory="/etc")
until(lambda: first.capture_pane() == [">"])
first.send_keys("echo hello $WHO")
until(lambda: len(first.capture_pane()) == 3)
print(first.capture_pane())

window.select_layout("even-vertical")
window.rename_window("tests")
session.rename_session("job")
session.set_environment("COLOUR", "blue")
window.set_option("@owner", "me")
print(session.getenv("COLOUR"), window.show_option("@owner"), server.has_session("job"), server.has_session("jo"))
for pane in server.panes:
    print(pane.session_name, pane.window_name, pane.pane_id, pane.pane_width, pane.pane_height, pane.pane_start_command)
print(server.windows.get(window_name="tests").window_id, second.select().pane_active)

second.kill()
session.windows.get(window_name="editor").kill()
print([pane.pane_id for pane in session.panes])
server.kill()
until(lambda: not server.is_alive())
print("alive", server.is_alive())
