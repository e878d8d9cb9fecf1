"""Model-written requests on scattered subjects, of which any one registry serves few.

Their scores against a registry are the baseline for unrelated requests, with that embedder.
"""

_LINES = """
why do cats purr
who painted the ceiling of that chapel in Rome
how deep should I plant tulip bulbs
explain the offside rule
I need a plumber for a dripping shower
what caused the fall of the Aztec empire
write a sonnet about autumn fog
is it safe to keep a tortoise outdoors in winter
how do you tune a mandolin
find me a pattern for a knitted scarf
what is the boiling point of ethanol
my knee clicks when I climb stairs
which chess opening suits a beginner
how are glaciers formed
tell me how the election in Peru turned out
can I paint over damp plaster
what do Buddhists believe about rebirth
solve x squared minus nine equals zero
the neighbour's hedge is blocking our light
how many moons does Neptune have
show me how to fold a paper crane
I want to adopt a greyhound
what are the symptoms of measles
who directed the best western ever made
how do bees choose a new queen
get the grass stains out of these trousers
is a verbal agreement legally binding
what size of tent do four people need
teach me to whistle with two fingers
when did people first use the wheel
recommend a lens for photographing birds
my toddler will not sleep through the night
how is blue cheese made
what is the tallest waterfall in Africa
please sharpen the kitchen knives
are electric eels really eels
how do I become a midwife
what happened at the end of Hamlet
I think the attic has wasps
which wood is best for a canoe paddle
how does a nuclear reactor stay cool
give me a warm-up for rowing
what is the difference between a frog and a toad
do I need a permit to build a shed
who holds the record for the pole vault
how can I stop biting my nails
describe the customs of a Japanese tea ceremony
the zip on my jacket is stuck
what makes a volcano erupt
help me choose a wedding bouquet
how long do oak trees live
where can I learn flamenco
is silver a better conductor than copper
my sourdough starter smells odd
what did the Stoics teach
draw a dragon wearing boots
how do submarines get fresh air
I would like to sell my stamp collection
what are the rules of cribbage
why is the Dead Sea so salty
how often should a horse be shod
list the planets by size
can you cure hiccups by holding your breath
who invented the sewing machine
I am looking for a second-hand piano
how do I get past the ice level in this game
what does a coral reef need to survive
repair a crack in a ceramic vase
which mushrooms are poisonous
how does a bill become a law
my glasses keep fogging up
tell me about the Silk Road
what bait works for trout
is it rude to wear white to a funeral
how do vaccines train the immune system
make my hair less frizzy
what is inside a black hole
we are thinking of keeping chickens
how was Stonehenge built
which superhero would win in a fight
how do I tie a bowline
the chimney needs sweeping
what language family does Basque belong to
why do leaves turn red
suggest a costume for a masked ball
how much does a blue whale weigh
I twisted my ankle skating
what is a sonata
how do you weld aluminium
are there still wolves in Scotland
what does my star sign say about me
help me forgive my brother
how does a lock pick up rust so fast
which prime comes after ninety-seven
I keep dreaming about falling
how do lighthouses work
what should go in a compost heap
is that actor still married
put up a shelf on a brick wall
why did the dinosaurs die out
how do I read a topographic map
what is the point of modern art
our choir needs another tenor
how do you remove a tick from a dog
when is the next solar eclipse
what are tariffs meant to achieve
the tide came in faster than we expected
how is silk dyed
show me a card trick
what is the oldest university in the world
can you move my dentist to another day
please tell Maria that I am running late
what is on my plate this week
I want to change my details
where is my parcel
how much do I owe you
turn that off
can you help me with something
what can I do about this
I would like to speak to someone
how long will it take to get there
is it going to be cold later
put on something cheerful
add this to my notes
what should we eat tonight
I lost my wallet on the bus
how much is left in my savings
I need a room for two nights
is the shop open on Sundays
my phone will not charge
I cannot sign in
send me the form again
when do I get my money back
who is in charge here
how many days are left until summer
wake me before dawn
what is that in kilograms
how do I say this politely in Dutch
my car makes a strange noise
can I take Friday afternoon off
how do I renew my licence
do I have enough flour
what was the score last night
good evening, how have you been
thanks, that is all for now
no, that is not what I meant
sure, go ahead
what are you exactly
tell me something funny
I am bored
I am not happy with the service
stop sending me these
is there a cheaper option
why was I charged for this
let me know when it is ready
what did I ask you yesterday
show me my photos from the lake
find somewhere quiet near me
how do I set this thing up
can I bring a guest
I need a ride to the station
is my cover still valid
draft a letter to my landlord
make the text bigger
dim the lamp in the hall
what is everyone talking about today
should I buy or rent
please check on that for me
has anything changed since last time
I need more of the same
which one would you pick
can you say that again more slowly
the printer is jammed again
the website is very slow today
prepare slides for the board
who signed off on the contract
how did sales go last quarter
we are hiring a designer
merge these two spreadsheets
my laptop needs an update
order lunch for the team
is this healthy for me
I need to refill my prescription
how do I get a student discount
what are the rules about luggage
cancel it, I changed my mind
where did I leave my keys
what is the best way to save for a house
I have a question about my bill
give me a quick summary
purple monkeys juggle quietly
lorem ipsum dolor sit amet
asdf qwer zxcv
the quick brown fox jumps over the lazy dog
it was a dark and stormy night
nothing much, just looking out of the window
that reminds me of my grandmother
wo kann ich einen Regenschirm reparieren lassen
quel est le plus long fleuve du monde
¿por qué migran las mariposas?
"""

OFF_TOPIC = tuple(_LINES.strip().split("\n"))
