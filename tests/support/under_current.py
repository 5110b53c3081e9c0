"""A real session, brought to the moment when current flows."""

from helpers import CALIBRATE, HEAD, new_study, protocol_file


def stimulating(lab, seconds, *arguments, faults=(), head=HEAD, windows=False):
    lab.simulator(*faults)
    new_study(lab.study)
    protocol = protocol_file(lab.folder, CALIBRATE, f"reach: {{duration: {seconds} s, stimulation: A}}", head=head)
    running = lab.run(protocol, *arguments, *[] if windows else ["--headless"])
    running.type("note I am here")
    running.expect("CurrentOn")
    lab.wait_for_current(on=True)
    return running
