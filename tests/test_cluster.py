import asyncio
import gc
import os

import pytest

from tests.processes import DaskCluster
from vqagen.core.errors import BuildStopped
from vqagen.stages.connection import ClusterRequest, open_cluster


def test_losing_the_last_worker_while_it_holds_a_result_prints_no_traceback(tmp_path, caplog):
    class DiesWhenFetched:
        def __reduce__(self):
            os._exit(1)

    async def lose_a_result(address):
        async with open_cluster(ClusterRequest(address, 0, []), patience=1) as cluster:
            task = asyncio.create_task(cluster.run(DiesWhenFetched))
            with pytest.raises(BuildStopped, match="no worker"):
                await cluster.roster.watch(asyncio.Event(), lambda: True)
            task.cancel()
            await asyncio.wait([task])

    with DaskCluster(tmp_path) as processes:
        processes.add_workers(1)
        asyncio.run(lose_a_result(processes.address))
    gc.collect()
    assert [record.message for record in caplog.records if record.name == "asyncio"] == []
