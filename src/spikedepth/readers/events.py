"""Files of events, a frame for each packet."""

from pathlib import Path

from spikedepth.events import PACKET_S
from spikedepth.formats.event_files import EVENT_TEXT_SUFFIXES, read_events
from spikedepth.frames import Frame
from spikedepth.readers.source import Reader, Selection, Source


def _accepts(path: Path, chosen: Selection) -> bool:
    return chosen.events and path.suffix.lower() in {".npy", *EVENT_TEXT_SUFFIXES}


def _open(path: Path, chosen: Selection) -> Source:
    events = read_events(path)
    camera = chosen.lens.camera(chosen.recording.get("size") or events.extent, path)
    packet_s = PACKET_S if chosen.packet_s is None else chosen.packet_s
    frames = (Frame(packet, end_s, camera) for end_s, packet in chosen.of(events.packets(packet_s)))
    return Source("events", frames, facts={"packet_s": packet_s})


READER = Reader(_accepts, _open)
