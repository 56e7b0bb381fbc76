"""Text written for `--fast` to be set up and tried on, in several styles and scripts.

It is the same for every corpus, so that a vector never depends on what else was embedded.
"""

CALIBRATION = (
    "The harbour office said on Tuesday that 14 ships, most of them Dutch, were still waiting.",
    '"Don\'t touch it!" she whispered; but he had already opened the box.',
    "Each sample (see Table 3) was dried at 60 degrees, weighed, and stored in the dark.",
    "Why would anyone believe a promise like that?",
    "chapter two",
    "Der alte Müller wollte die Brücke nicht überqueren, mais il n'avait pas le choix.",
    "Вчера мы долго говорили о погоде. 他们明天早上坐火车去北京。",
    "وصل القطار متأخرا. बच्चे बाहर खेल रहे हैं।",
)

TRIAL = (
    "After the flood, the council voted to raise the bank of the river by another two feet.",
    "I think you're wrong - it wasn't Mrs. Okafor who called, it was her brother.",
    "Interest rates fell 0.5% in 1987, although few economists had expected any change.",
    "Stir well and serve cold.",
    "Los niños volvieron a casa antes de que empezara a llover.",
    "Эта книга стоит слишком дорого. 我不知道他在哪里。",
)
