"""The console's colours."""

BACKGROUND, PANEL, LINE = "#14181f", "#1c222c", "#39424f"
TEXT, MUTED, FAINT = "#e6eaf0", "#8d99a9", "#566070"
BLUE, GREEN, AMBER, RED, VIOLET = "#5aa9ff", "#4cd08a", "#ffc145", "#ff5a5a", "#c792ff"
STIMULATED = "#7a5a12"
SERIES = (BLUE, AMBER, VIOLET, GREEN, RED)
TONES = {"step": TEXT, "plain": MUTED, "good": GREEN, "warning": AMBER, "alarm": RED}
CHANNELS = {
    "good": ("●", "#5b8a78"),
    "flat": ("■", BLUE),
    "clipped": ("▲", TEXT),
    "noisy": ("▼", RED),
    "mains": ("◆", AMBER),
    "muscle": ("★", VIOLET),
    "marked": ("✕", TEXT),
}
"""Each has a sign beside its colour, which not everyone can tell."""

STYLE = f"""
QWidget {{ background: {BACKGROUND}; color: {TEXT}; font-size: 13px; }}
QLabel#heading {{ font-size: 18px; font-weight: 600; }}
QLabel#caption, QTextEdit#health {{ color: {MUTED}; }}
QTextEdit {{ border: none; border-radius: 4px; padding: 2px; }}
QTextEdit#alarm {{ background: #b3261e; color: white; font-size: 15px; font-weight: 600; }}
QTextEdit#prompt {{ background: #4a3b10; font-size: 15px; }}
QScrollBar:vertical {{ background: {PANEL}; width: 10px; }}
QScrollBar::handle:vertical {{ background: {MUTED}; border-radius: 4px; min-height: 14px; }}
QScrollBar::add-line, QScrollBar::sub-line {{ height: 0; }}
QScrollBar::add-page, QScrollBar::sub-page {{ background: none; }}
QLabel#current {{ background: {PANEL}; padding: 10px; border-radius: 4px; font-size: 15px; }}
QLabel#current[on="true"] {{ background: {AMBER}; color: black; font-weight: 600; }}
QListWidget, QLineEdit {{ background: {PANEL}; border: 1px solid {LINE}; border-radius: 4px; padding: 4px; }}
QPushButton {{ background: #2a3341; border: 1px solid {LINE}; border-radius: 4px; padding: 7px 13px; }}
QPushButton:hover {{ background: #364154; }}
QPushButton:disabled {{ color: {FAINT}; background: {PANEL}; }}
QPushButton#tool {{ padding: 4px 9px; }}
QPushButton#choice {{ border-color: {AMBER}; }}
QPushButton[wanted="true"] {{ background: {AMBER}; color: black; font-weight: 600; }}
QPushButton#stop {{ background: #d92b21; color: white; font-size: 22px; font-weight: 700; padding: 10px 34px; }}
QPushButton#stop:disabled {{ background: {PANEL}; color: {FAINT}; }}
"""
