import os

from hypothesis import given
from hypothesis import strategies as st

from drivers.ring import Ring, shared_memory

SIZE = 100


@given(st.lists(st.binary(min_size=1, max_size=40) | st.none(), max_size=100))
def test_what_the_ring_accepts_comes_out_unchanged_however_late_it_is_read(steps):
    memory = shared_memory()
    writer, reader = Ring(memory, SIZE), Ring(memory, SIZE)
    os.close(memory)
    unread = []
    for data in [*steps, None]:
        if data is None:
            for position, written in unread:
                assert reader.read(position, len(written)) == written
            unread.clear()
        elif (position := writer.write(bytearray(data))) is not None:
            unread.append((position, data))
        else:
            assert sum(len(written) for _, written in unread) + len(data) > SIZE


def test_a_reader_that_keeps_up_leaves_the_rest_of_the_ring_untouched():
    memory = shared_memory()
    writer, reader = Ring(memory, SIZE), Ring(memory, SIZE)
    for _ in range(SIZE):
        reader.read(writer.write(bytearray(b"beat")), 4)
    assert os.pread(memory, 2 * SIZE, 0).count(b"beat") == 1
    os.close(memory)


def test_a_python_with_no_memfd_create_still_shares_memory(monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    memory = shared_memory()
    writer, reader = Ring(memory, SIZE), Ring(memory, SIZE)
    os.close(memory)
    assert reader.read(writer.write(bytearray(b"beat")), 4) == b"beat"
