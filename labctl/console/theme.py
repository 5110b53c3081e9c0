"""The console's colours."""

BACKGROUND, PANEL, LINE = "#14181f", "#1c222c", "#39424f"
TEXT, MUTED = "#e6eaf0", "#8d99a9"
BLUE, GREEN, AMBER, RED, VIOLET = "#5aa9ff", "#4cd08a", "#ffc145", "#ff5a5a", "#c792ff"
SERIES = (BLUE, AMBER, VIOLET, GREEN, RED)
TONES = {"step": TEXT, "plain": MUTED, "good": GREEN, "warning": AMBER, "alarm": RED}
CHANNELS = {"good": "#3f7f5f", "flat": BLUE, "clipped": TEXT, "noisy": RED, "mains": AMBER, "muscle": VIOLET}

STYLE = f"""
QWidget {{ background: {BACKGROUND}; color: {TEXT}; font-size: 13px; }}
QLabel#heading {{ font-size: 18px; font-weight: 600; }}
QLabel#caption {{ color: {MUTED}; }}
QLabel#alarm {{ background: #b3261e; color: white; font-size: 15px; font-weight: 600; padding: 8px; }}
QLabel#prompt {{ background: #4a3b10; font-size: 15px; padding: 8px; border-radius: 4px; }}
QLabel#current {{ background: {PANEL}; padding: 10px; border-radius: 4px; font-size: 15px; }}
QLabel#current[on="true"] {{ background: {AMBER}; color: black; font-weight: 600; }}
QListWidget, QLineEdit {{ background: {PANEL}; border: 1px solid {LINE}; border-radius: 4px; padding: 4px; }}
QPushButton {{ background: #2a3341; border: 1px solid {LINE}; border-radius: 4px; padding: 7px 13px; }}
QPushButton:hover {{ background: #364154; }}
QPushButton:disabled {{ color: #566070; background: {PANEL}; }}
QPushButton[wanted="true"] {{ background: {AMBER}; color: black; font-weight: 600; }}
QPushButton#stop {{ background: #d92b21; color: white; font-size: 22px; font-weight: 700; padding: 10px 34px; }}
QPushButton#stop:disabled {{ background: {PANEL}; color: #566070; }}
"""
