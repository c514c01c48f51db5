import time
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest

from stook_messages.errors import BadMessage, StookError, Unavailable
from stook_messages.wire import MAX_MESSAGE_BYTES, Notice, Ref
from stook_services.bus import Publisher
from tests.bus.tap import Tap
from tests.services import RabbitMQ, free_port

# As Social Feed Manager declares them.
SFM_QUEUES = {
    "twitter_rest_harvester": [
        "harvest.start.twitter.twitter_search",
        "harvest.start.twitter.twitter_user_timeline",
        "harvest.start.twitter2.twitter_search_2",
        "harvest.start.twitter2.twitter_user_timeline_2",
        "harvest.start.twitter2.twitter_academic_search",
    ],
    "twitter_rest_harvester_priority": ["harvest.start.twitter.twitter_search.priority"],
    "twitter_harvester": [
        "harvest.start.twitter.twitter_filter",
        "harvest.start.twitter.twitter_sample",
        "harvest.start.twitter2.twitter_filter_stream",
    ],
}
OWN_QUEUES = {
    "stook_threads": ["warc_created", "warc_grew"],
    "stook_enricher": ["conversation.updated"],
    "stook_web_harvester": ["harvest.start.web"],
}


def test_messages_wait_for_workers_that_have_never_run(tap):
    for queue in SFM_QUEUES:
        tap.listen(queue)
    queues = SFM_QUEUES | OWN_QUEUES
    with Publisher(tap.url) as publisher:
        for keys in queues.values():
            for key in keys:
                publisher.publish(key, Ref(id="é"))
    for queue, keys in queues.items():
        assert [(key, body) for key, body, _ in tap.heard(queue)] == [
            (k, {"id": "é"}) for k in keys
        ]
    properties = tap.heard("stook_threads")[0][2]
    assert (properties.delivery_mode, properties.content_type) == (2, "application/json")


def test_many_messages_from_many_threads_all_arrive(tap):
    messages = [Notice(code=str(number), message="x" * 500) for number in range(1500)]
    with Publisher(tap.url) as publisher, ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: publisher.publish_many("warc_grew", messages), range(3)))
        assert tap.waiting("stook_threads") == 4500


def test_a_deleted_queue_fails_the_message_and_is_declared_again(tap):
    with Publisher(tap.url) as publisher:
        publisher.publish("warc_grew", Ref(id="1"))
        tap.channel.queue_delete("stook_threads")
        with pytest.raises(Unavailable, match="no queue"):
            publisher.publish("warc_grew", Ref(id="2"))
        publisher.publish("warc_grew", Ref(id="3"))
    assert [body for _, body, _ in tap.heard("stook_threads")] == [{"id": "3"}]


def test_a_rejected_message_is_not_taken_for_sent(tap):
    full = {"x-max-length": 0, "x-overflow": "reject-publish"}
    tap.channel.queue_declare("full", durable=True, arguments=full)
    tap.channel.queue_bind("full", "sfm_exchange", "anything")
    with Publisher(tap.url) as publisher, pytest.raises(Unavailable, match="rejected"):
        publisher.publish("anything", Ref(id="1"))


def test_a_message_that_the_broker_would_never_take_is_not_called_unavailable(tap):
    with Publisher(tap.url) as publisher, pytest.raises(BadMessage, match="16 MiB"):
        publisher.publish("anything", Notice(code="", message="x" * MAX_MESSAGE_BYTES))


def test_a_blocked_broker_fails_in_bounded_time(rabbitmq):
    with RabbitMQ("vm_memory_high_watermark.absolute = 1MB") as full, full.fresh() as url:
        tap, began = Tap(url), time.monotonic()
        flood = (Notice(code="", message="x" * 100_000) for _ in range(1000))
        with Publisher(url, timeout=1) as publisher, pytest.raises(Unavailable, match="memory"):
            publisher.publish_many("warc_grew", flood)
        assert time.monotonic() - began < 20
        tap.close()


def failure_of(url):
    with pytest.raises(StookError) as caught, Publisher(url) as publisher:
        publisher.publish("anything", Ref(id="1"))
    assert "s3cr3t" not in "".join(traceback.format_exception(caught.value))
    assert "STOOK_AMQP_URL" in str(caught.value)
    return str(caught.value)


def test_refusals_name_the_setting_and_never_the_password(rabbitmq, amqp_url):
    assert "refused the login" in failure_of(amqp_url.replace(rabbitmq.password, "s3cr3t"))
    assert "refused the virtual host" in failure_of(amqp_url + "-absent")


def test_an_absent_broker_is_named():
    address = f"127.0.0.1:{free_port()}"
    assert f"{address} (Connection refused)" in failure_of(f"amqp://user:s3cr3t@{address}/")


@pytest.mark.parametrize(
    "url",
    [
        "amqp://user:s3cr3t/x@127.0.0.1:1/",
        "amqp://127.0.0.1:1#s3cr3t@127.0.0.1:1/",
        "amqp://user:[s3cr3t@127.0.0.1:1/",
        "amqp://user:s3cr3t@127.0.0.1:1/?heartbeat=s3cr3t",
        "amqp://user:s3cr3t",
        "user:s3cr3t@127.0.0.1",
    ],
)
def test_a_malformed_url_is_not_quoted(url):
    with pytest.raises(StookError, match="must look like") as caught:
        Publisher(url)
    assert "s3cr3t" not in "".join(traceback.format_exception(caught.value))
