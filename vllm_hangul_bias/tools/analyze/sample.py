"""The built-in sample: model-written sentences in several registers, each with its English."""

PAIRS = (
    (
        "내일 오후에는 중부 지방을 중심으로 강한 비가 내리겠습니다.",
        "Heavy rain is expected tomorrow afternoon, mainly in the central region.",
    ),
    (
        "시는 내년 3월부터 심야 버스 노선을 열두 개로 늘린다고 밝혔다.",
        "The city said it will expand its night bus routes to twelve from next March.",
    ),
    (
        "반도체 수출이 살아나면서 무역 수지가 석 달째 흑자를 기록했다.",
        "As chip exports recovered, the trade balance posted a surplus for a third month.",
    ),
    (
        "연구진은 잠이 부족하면 기억력이 떨어진다는 사실을 확인했다.",
        "The researchers confirmed that a lack of sleep weakens memory.",
    ),
    (
        "주문하신 상품은 오늘 출고되어 이틀 안에 도착할 예정입니다.",
        "Your order ships today and should arrive within two days.",
    ),
    (
        "비밀번호를 다섯 번 잘못 입력하면 계정이 잠깁니다.",
        "Your account will be locked if you enter the wrong password five times.",
    ),
    (
        "불편을 드려 죄송합니다. 확인한 뒤에 다시 연락드리겠습니다.",
        "We are sorry for the trouble. We will check and get back to you.",
    ),
    (
        "첨부한 견적서를 검토하시고 금요일까지 회신 부탁드립니다.",
        "Please review the attached quote and reply by Friday.",
    ),
    (
        "임차인은 계약이 끝나면 건물을 원래 상태로 돌려주어야 한다.",
        "When the lease ends, the tenant shall return the building in its original condition.",
    ),
    (
        "회사는 이용자의 동의 없이 개인정보를 제3자에게 제공하지 않는다.",
        "The company does not give personal data to third parties without the user's consent.",
    ),
    (
        "이 약은 하루 세 번, 식사하고 30분 뒤에 드세요.",
        "Take this medicine three times a day, 30 minutes after meals.",
    ),
    (
        "대출 금리가 오르면 매달 갚아야 할 이자도 늘어납니다.",
        "When loan rates rise, so does the interest you must pay each month.",
    ),
    (
        "서버가 응답하지 않으면 로그를 확인하고 프로세스를 다시 시작하세요.",
        "If the server does not respond, check the logs and restart the process.",
    ),
    (
        "이 함수는 목록을 정렬한 다음 중복된 값을 제거합니다.",
        "This function sorts the list and then removes duplicate values.",
    ),
    (
        "삼각형의 세 내각을 모두 더하면 언제나 180도가 된다.",
        "The three interior angles of a triangle always add up to 180 degrees.",
    ),
    (
        "식물은 햇빛을 이용해 물과 이산화탄소로 양분을 만든다.",
        "Plants use sunlight to make food from water and carbon dioxide.",
    ),
    (
        "오늘 저녁에 삼겹살 먹으러 갈래? 내가 쏠게.",
        "Want to go for pork belly tonight? It's on me.",
    ),
    (
        "어제 그 영화 봤는데 결말이 좀 뜬금없더라.",
        "I saw that movie yesterday, and the ending kind of came out of nowhere.",
    ),
    (
        "미안, 지하철을 놓쳐서 십 분쯤 늦을 것 같아.",
        "Sorry, I missed the subway, so I think I'll be about ten minutes late.",
    ),
    (
        "배송도 빠르고 품질도 괜찮은데 색깔이 사진이랑 달라요.",
        "Delivery was fast and the quality is fine, but the colour differs from the photo.",
    ),
    (
        "냄비에 물을 붓고 끓으면 떡과 고추장을 넣어 졸입니다.",
        "Pour water into a pot, and when it boils, add rice cakes and chilli paste and simmer.",
    ),
    (
        "두 번째 골목에서 왼쪽으로 꺾으면 우체국이 보일 거예요.",
        "Turn left at the second alley and you will see the post office.",
    ),
    (
        "할머니는 툇마루에 앉아 저물어 가는 들판을 오래 바라보았다.",
        "Grandmother sat on the porch and gazed for a long time at the darkening fields.",
    ),
    (
        "후반 막판에 터진 골로 원정팀이 짜릿한 역전승을 거뒀다.",
        "A goal late in the second half gave the visitors a thrilling comeback win.",
    ),
)
