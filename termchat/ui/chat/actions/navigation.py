"""The actions on the screen itself."""

from termchat.core.errors import TermchatError
from termchat.core.text import did_you_mean
from termchat.ui.action_group import ActionGroup
from termchat.ui.commands.action import Action, action


class NavigationActions(ActionGroup):
    @action("Stop the reply; else leave a panel", "escape", words="cancel abort interrupt")
    async def stop(self) -> None:
        if self.chat.turn or self.session.comparison:
            await self.state.stop()
        elif not (
            self.screen.close_panel() or self.chat.composer.cancel_edit() or await self.state.stop()
        ):
            self.screen.transcript.follow()

    @action("End the thinking, and answer now", "f2")
    def answer_now(self) -> None:
        self.chat.answer_now()

    @action("Copy the selection; else stop, clear", "ctrl+c")
    async def copy_selection(self) -> None:
        screen = self.screen
        written = screen.composer.pastes.unfolded(screen.composer.selected_text)
        if text := screen.get_selected_text() or written:
            screen.clear_selection()
            await self.copy_text(text, "the selection")
        elif await self.state.stop():
            pass
        elif screen.focused is screen.composer and self.chat.composer.draft.parts:
            screen.perform("clear_draft")
        else:
            screen.notify(f"To quit: {screen.keymap.label('quit')}", timeout=2)

    @action("Find in this conversation", "ctrl+f", argument="TEXT", words="search")
    async def find(self, typed: str) -> None:
        await self.screen.find(typed)

    @action("Move the cursor into the transcript", "shift+tab", "composer")
    def cursor(self) -> None:
        if self.session.comparison:
            self.screen.set_focus(self.screen.comparison)
        elif self.chat.conversation.messages:
            self.screen.set_focus(self.screen.transcript)

    @action("Scroll up", "pageup", "composer")
    def page_up(self) -> None:
        self.screen.transcript.scroll_pages(-1)

    @action("Scroll down", "pagedown", "composer")
    def page_down(self) -> None:
        self.screen.transcript.scroll_pages(1)

    @action(
        "Choose a theme",
        argument="NAME",
        aliases=("/themes", "/set theme"),
        words="dark light night mode colours colors appearance contrast",
    )
    async def theme(self, name: str) -> None:
        from termchat.ui.dialogs.prompts import Menu

        themes, name = self.screen.themes, name.lower()
        names, before = list(themes.palettes), themes.palette.name
        if not name:
            entries = [(each, "dark" if themes.palettes[each].dark else "light") for each in names]
            menu = Menu("Themes", entries, names.index(before), lambda n: themes.show(names[n]))
            if (index := await self.app.push_screen_wait(menu)) is None:
                themes.show(before)
                return
            name = names[index]
        if name not in names:
            raise TermchatError("config", f"There is no theme {name}." + did_you_mean(name, names))
        themes.keep(name)

    @action("All commands", "ctrl+p")
    async def palette(self) -> None:
        from termchat.ui.commands.palette import palette_entries
        from termchat.ui.dialogs.prompts import Menu

        screen = self.screen
        entries = palette_entries(
            screen.keymap,
            self.session.settings.sampling,
            answered=bool(self.chat.conversation.messages),
            on_message=screen.focused is screen.transcript,
        )
        rows, keywords = [(e.title, e.remark) for e in entries], [e.keywords for e in entries]
        target = entries[await self.ask(Menu("Commands", rows, keywords=keywords))].target
        if isinstance(target, Action):
            screen.perform(target.id)
        else:
            screen.perform("sampling", target)

    @action(
        "Help",
        "f1",
        aliases=("/?", "/commands", "/keys", "/shortcuts"),
        words="manual keyboard hotkeys",
    )
    def help(self) -> None:
        from termchat.ui.commands.help import Help

        self.app.push_screen(Help(self.screen.keymap))

    @action("Quit", "ctrl+q", aliases=("/exit", "/bye", "/q"), words="close leave")
    async def quit(self) -> None:
        from termchat.ui.dialogs.prompts import ConfirmDialog

        chats = self.state.chats
        await chats.flush()
        chat = next((chat for chat in chats if chat.problem), None)
        if chat and chat.problem:
            if isinstance(self.app.screen, ConfirmDialog):
                return
            note, at_risk = chat.problem.message, any(each.at_risk for each in chats)
            if at_risk and chat.saver.problem:
                way = "close this" if chat is self.chat else "open it"
                note += f" To keep it, {way} and use /save-as."
            self.app.clear_notifications()
            await self.confirm("Not saved", note, "quit, and lose it" if at_risk else "quit")
        self.app.exit()
