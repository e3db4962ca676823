"""Opening napari with the dock."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from cogan.errors import CoganError

if TYPE_CHECKING:
    from napari_cogan.dock import CoganDock

MAX_LAPTOP_SCREEN_HEIGHT = 900  # pixels; on a smaller screen the window is maximized


def launch_viewer(on_open: Callable[[CoganDock], object]) -> None:
    """Open napari, call `on_open` with the dock, and block until the window is closed."""
    try:
        import napari
        from napari.settings import get_settings
        from qtpy.QtWidgets import QDockWidget
    except ImportError as error:
        raise CoganError(
            f"The window needs Qt ({error}). Install napari-cogan with [pyqt5] or [pyqt6]."
        ) from error
    viewer = napari.Viewer(title="napari-cogan (research use only)")
    # napari's status bar hints list keys that the dock binds to other actions.
    viewer.events.help.connect(lambda: setattr(viewer, "help", ""), position="last")
    dock_container, dock = viewer.window.add_plugin_dock_widget("napari-cogan")
    screen_geometry, window = dock.screen().availableGeometry(), dock.window()
    for other_container in set(window.findChildren(QDockWidget)) - {dock_container}:
        other_container.hide()  # the Window menu shows it again
    if screen_geometry.height() < MAX_LAPTOP_SCREEN_HEIGHT:
        window.setGeometry(screen_geometry)
        window.showMaximized()
    for notification in dock.find_notifications():  # napari's PyQt5 deprecation warning
        notification.close()
    on_open(dock)
    saved_layout = get_settings().application.window_state
    try:
        napari.run()
    finally:  # napari has saved the layout with its own docks hidden
        get_settings().application.window_state = saved_layout
