"""A listener that only remembers, for running a harness without a daemon."""

import asyncio
import math

from plait_host_agent.harnesses.listener import Decision, Guidance


class Notes:
    def __init__(self):
        self.streams = {"text": "", "thinking": "", "stdout": "", "stderr": ""}
        self.tools, self.results, self.notices, self.usages, self.troubles = [], [], [], [], []
        self.requests, self.questions, self.guided = [], [], []
        self.conversation, self.model = None, ""
        # Replace these to decide otherwise, or with futures to keep the tool waiting.
        self.decision, self.answer = Decision(True), "yes"
        self._guidance = asyncio.Queue()
        self.allowed, self.held = math.inf, False  # how many usages it may tell before it has to wait

    @property
    def uncleared(self):
        return len(self.usages) >= self.allowed

    async def cleared(self):
        while self.uncleared:
            self.held = True
            await asyncio.sleep(0.01)
        self.held = False

    def guide(self, text):
        self._guidance.put_nowait(Guidance(text, text))

    def stream(self, kind, text):
        self.streams[kind] += text

    def tool(self, id, action, title):
        self.tools.append((action, title))

    def result(self, id, text, ok):
        self.results.append((text, ok))

    def notice(self, text):
        self.notices.append(text)

    def prompted(self):
        self.was_prompted = True

    def began(self, conversation, model=""):
        self.conversation, self.model = conversation, model or self.model

    def used(self, usage):
        self.usages.append(usage)

    def trouble(self, trouble):
        self.troubles.append(trouble)

    async def approve(self, request):
        self.requests.append(request)
        return await self.decision if asyncio.isfuture(self.decision) else self.decision

    async def ask(self, question, options=()):
        self.questions.append((question, options))
        return await self.answer if asyncio.isfuture(self.answer) else self.answer

    async def guidance(self):
        return await self._guidance.get()

    def applied(self, guidance):
        self.guided.append(guidance.text)
