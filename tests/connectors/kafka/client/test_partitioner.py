from aiokafka.partitioner import murmur2
from hypothesis import given
from hypothesis import strategies as st

from router.connectors.kafka.client.encoding import key_hashes


@given(st.lists(st.binary(max_size=70), max_size=8))
def test_keys_hash_as_in_aiokafka(keys):
    assert key_hashes(keys) == [murmur2(key) & 0x7FFFFFFF for key in keys]
